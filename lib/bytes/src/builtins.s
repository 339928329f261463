// These take the place of the weak routines that come with the compiler.

.pushsection .text.memcpy, "ax"
.global memcpy
memcpy:
    mov rax, rdi
    copy_forward
.popsection

.pushsection .text.memset, "ax"
.global memset
memset:
    mov r8, rdi
    movzx eax, sil
    cmp rdx, 8
    jb 3f
    movabs rcx, 0x0101010101010101
    imul rax, rcx
    mov [rdi + rdx - 8], rax
    mov rcx, rdx
    shr rcx, 3
    rep stosq
2:  mov rax, r8
    ret
3:  sub edx, 1
    jb 2b
    mov [rdi + rdx], al
    jmp 3b
.popsection
