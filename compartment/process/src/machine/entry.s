// Each entry starts with the stack pointer at the thread's `Task`, whose first field is the program's
// `Registers`. The stack itself lies just below.

.macro each_register action, names:vararg
    .irp name, \names
    \action \name
    .endr
.endm

.macro store name
    mov [rsp + .Loffset_\name], \name
.endm

.macro load name
    mov \name, [rsp + .Loffset_\name]
.endm

.set .Lnext, 0
.irp name, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
.set .Loffset_\name, .Lnext
.set .Lnext, .Lnext + 8
.endr

.macro call_with_task function
    mov rdi, rsp
    xor ebp, ebp
    call \function
.endm

.pushsection .text.personality_entry, "ax"

.global call_entry
call_entry:
    mov rcx, [rsp + {rip}]
    mov r11, [rsp + {rflags}]
    each_register store, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    call_with_task {on_call}
    test al, al
    jz load_everything
    each_register load, rax, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11
    push r11
    popfq
    mov rsp, [rsp + {rsp}]
    jmp rcx

.global start_entry
start_entry:
    call_with_task {on_start}
    jmp load_everything

.global event_entry
event_entry:
    call_with_task {on_event}
load_everything:
    // Not `iretq`: QEMU before 9.1 reads its operands with ring 0's rights, which SMAP refuses.
    mov rdi, rsp
    movzx esi, byte ptr [rsp + {is_guarded}]
    mov eax, {resume}
    syscall
    ud2

// r11 is the instruction that faulted, and rcx the cause.
.global recover_entry
recover_entry:
    lea rax, [rip + __recoverable_start]
    cmp r11, rax
    jb 2f
    lea rax, [rip + __recoverable_end]
    cmp r11, rax
    jae 2f
    mov rax, rsp
    and rax, -{slot_size}
    cmp ecx, {no_memory}
    sete byte ptr [rax + {starved}]
    mov rax, -1
    ret
    // The stack may be what failed. The first thread to get here has the spare one.
2:  lock bts dword ptr [rip + .Lspare_stack_taken], 0
    jc 2b
    lea rsp, [rip + .Lspare_stack_top]
    mov rdi, r11
    mov rsi, rcx
    call {on_crash}

.popsection

.pushsection .bss.spare_stack, "aw", @nobits
.balign 16
.Lspare_stack_taken:
    .skip 8192
.Lspare_stack_top:
.popsection
