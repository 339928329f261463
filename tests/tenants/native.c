#include "native.h"

uint64_t first_registers[15];
_Alignas(64) unsigned char first_vector_state[1024];

/* The programs are linked with this as their entry. */
__asm__(".text; .global first_instruction; first_instruction: .set at, 0;"
        ".irp name, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15;"
        "mov %\\name, first_registers + at(%rip); .set at, at + 8; .endr;"
        "mov $7, %eax; xsave first_vector_state(%rip); jmp _start");

/* Only a `syscall` in the common range reaches the kernel. The one in `yield_now` is followed by
 * `pop rbp; ret`. */
char *borrowed_syscall(void) {
    static char *found;
    if (!found) found = memmem((char *)PERSONALITY_CODE, 1 << 20, "\x0f\x05\x5d\xc3", 4);
    CHECK(found);
    return found;
}

long call_kernel(long number, long a, long b, long c, long d, long e) {
    char *code = borrowed_syscall();
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e;
    __asm__ volatile("sub $128, %%rsp; call 1f; jmp 2f; 1: push %%rbp; jmp *%[code]; 2: add $128, %%rsp"
                     : "+a"(number), "+D"(a), "+S"(b), "+d"(c), "+r"(r10), "+r"(r8)
                     : [code] "b"(code)
                     : "rcx", "r9", "r11", "memory", "cc");
    return number;
}

long grant(const char *name) {
    struct grant { char name[16]; long value; } *table = (struct grant *)PERSONALITY_CODE - 20;
    for (; *table->name; table++)
        if (!strncmp(table->name, name, sizeof table->name)) return table->value;
    FAIL("nothing called %s was granted", name);
}
