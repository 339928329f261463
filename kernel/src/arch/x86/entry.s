// Into ring 3 and back. `enter_user` is called like a function, and returns at the next trap.
// A thread's registers are pushed straight into its `Registers`, whose end `rsp0` points at.

.macro push_registers
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
    push \register
    .endr
.endm

.macro pop_registers
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    pop \register
    .endr
.endm

.macro return_to_kernel
    push_registers
    mov rsp, gs:[{kernel_stack}]
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop \register
    .endr
    ret
.endm

.pushsection .text.entry, "ax"

.global enter_user
enter_user:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push \register
    .endr
    mov gs:[{kernel_stack}], rsp
    lea rax, [rdi + {registers_size}]
    mov gs:[{rsp0}], rax
    mov rsp, rdi
    test sil, sil
    pop_registers
    swapgs
    jz 2f
    // The caller has checked that rcx and r11 are fit for this.
    mov rsp, [rsp + 40]
    sysretq
2:  add rsp, 16
    iretq

.global syscall_entry
syscall_entry:
    swapgs
    mov gs:[{user_stack}], rsp
    cmp rcx, [rip + private_end]
    ja 2f
    // From a program: straight on to the personality, on this same thread.
    mov rsp, gs:[{bounce}]
    test rsp, rsp
    jz 2f
    mov [rsp + {frame_rip}], rcx
    mov [rsp + {frame_rflags}], r11
    mov rcx, gs:[{user_stack}]
    mov [rsp + {frame_rsp}], rcx
    mov rsp, gs:[{bounce} + 8]
    mov rcx, gs:[{bounce} + 16]
    mov r11d, 0x202
    swapgs
    sysretq
2:  mov rsp, gs:[{rsp0}]
    push {user_data}
    push gs:[{user_stack}]
    push r11
    push {user_code}
    push rcx
    push 0
    push {call_vector}
    return_to_kernel

.balign 32
.global trap_stubs
trap_stubs:
    .set vector, 0
    .rept 256
    .balign 32
    // The stack was aligned, so it shows whether the CPU has pushed an error code. The vector
    // would not, since a device can raise an exception's.
    test spl, 8
    jz 2f
    push 0
2:  .byte 0x68 // push
    .long vector
    .if vector == 2 || vector == 8 || vector == 18
    jmp fatal_trap
    .elseif vector == 1
    jmp debug_trap
    .else
    jmp trap
    .endif
    .set vector, vector + 1
    .endr

// The stack holds vector, error code, rip, cs, rflags, rsp, ss.
trap:
    test byte ptr [rsp + 24], 3
    jz kernel_trap
    swapgs
user_trap:
    lfence
    cld
    clac
    return_to_kernel

// This arrives on a stack of its own, so its frame is moved to where the others arrive.
debug_trap:
    test byte ptr [rsp + 24], 3
    jz resume
    swapgs
    mov gs:[{user_stack}], rax
    mov rax, rsp
    mov rsp, gs:[{rsp0}]
    .irp offset, 48, 40, 32, 24, 16, 8, 0
    push [rax + \offset]
    .endr
    mov rax, gs:[{user_stack}]
    jmp user_trap

kernel_trap:
    lfence
    cmp qword ptr [rsp], 32
    jb 2f
    // Interrupts are on for one instruction only. Note this one, and leave them off.
    pop gs:[{vector}]
    add rsp, 8
    btr qword ptr [rsp + 16], 9
    iretq
2:  cmp qword ptr [rsp], 14
    jne fatal_trap
    cmp qword ptr [rsp + 16], offset __recoverable_start
    jb fatal_trap
    cmp qword ptr [rsp + 16], offset __recoverable_end
    jae fatal_trap
    mov qword ptr [rsp + 16], offset fail_copy
resume:
    add rsp, 16
    iretq

fail_copy:
    mov rax, -1
    ret

fatal_trap:
    push_registers
    mov rdi, rsp
    and rsp, -16
    cld
    call {fatal}

.popsection

.pushsection .rodata.private_end, "a"
.balign 8
private_end:
    .quad {private_end}
.popsection
