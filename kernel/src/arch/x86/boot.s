// From the boot loader's 32-bit mode, or another CPU's real mode, to Rust. These tables map the
// first GiB three times: where it is, in the direct map, and at the kernel's base.

.pushsection .note.pvh, "a", @note
.balign 4
.long 4, 8, 18 // XEN_ELFNOTE_PHYS32_ENTRY
.asciz "Xen"
.quad pvh_start
.popsection

.macro enter_long_mode
    mov eax, offset boot_pml4
    mov cr3, eax
    mov eax, 0x20 // PAE
    mov cr4, eax
    mov ecx, 0xc0000080
    mov eax, 0x900 // LME, NXE
    xor edx, edx
    wrmsr
    mov eax, 0x80000001 // PG, PE
    mov cr0, eax
.endm

.pushsection .boot, "awx"
.code32
.global pvh_start
pvh_start:
    lgdt [boot_gdt_pointer]
    enter_long_mode
    .byte 0xea // jmp 8:first_cpu
    .long first_cpu
    .word 8

// Copied below 1 MiB, where the other CPUs start with CS at its first byte.
.code16
.global trampoline_start, trampoline_end
trampoline_start:
    .byte 0x2e, 0x66, 0x0f, 0x01, 0x16 // lgdt cs:[boot_gdt_pointer], with a 32-bit base
    .word boot_gdt_pointer - trampoline_start
    enter_long_mode
    .byte 0x66, 0xea // jmp 8:other_cpu
    .long other_cpu
    .word 8
boot_gdt_pointer:
    .word 15
    .long boot_gdt
trampoline_end:

.code64
first_cpu:
    mov edi, ebx
    movabs rsp, offset boot_stack_top
    movabs rax, offset {first}
    xor ebp, ebp
    call rax
other_cpu:
    movabs rax, offset other_cpu_high
    jmp rax

.balign 8
boot_gdt:
    .quad 0, 0x00af9b000000ffff

.balign 4096
boot_pml4:
    .quad boot_pdpt + 3
    .fill 255, 8, 0
    .quad boot_pdpt + 3
    .fill 254, 8, 0
    .quad boot_pdpt + 3
boot_pdpt:
    .quad boot_pd + 3
    .fill 509, 8, 0
    .quad boot_pd + 3, 0
boot_pd:
    .set page, 0
    .rept 512
    .quad page + 0x83
    .set page, page + 0x200000
    .endr
.popsection

.pushsection .text.other_cpu, "ax"
other_cpu_high:
    mov rax, [rip + {root}]
    mov cr3, rax
    mov edi, 1
    lock xadd [rip + {next_cpu}], edi
    lea esp, [edi + 1]
    imul rsp, rsp, {stack_stride}
    add rsp, {stacks}
    xor ebp, ebp
    call {other}
.popsection

.pushsection .data.trampoline, "aw"
.balign 8
.global TRAMPOLINE
TRAMPOLINE:
    .quad trampoline_start, trampoline_end
.popsection

.pushsection .bss.boot_stack, "aw", @nobits
.balign 16
    .skip 32768
boot_stack_top:
.popsection
