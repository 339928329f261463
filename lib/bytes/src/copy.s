// Copies rdx bytes from rsi to rdi, and leaves rax alone.
.macro copy_forward
    cmp rdx, 16
    ja 4f
    cmp edx, 8
    jb 2f
    mov rcx, [rsi]
    mov rsi, [rsi + rdx - 8]
    mov [rdi], rcx
    mov [rdi + rdx - 8], rsi
    ret
2:  cmp edx, 4
    jb 3f
    mov ecx, [rsi]
    mov esi, [rsi + rdx - 4]
    mov [rdi], ecx
    mov [rdi + rdx - 4], esi
    ret
3:  test edx, edx
    jz 8f
    movzx ecx, byte ptr [rsi]
    movzx r8d, byte ptr [rsi + rdx - 1]
    lea r9, [rdi + rdx - 1]
    shr edx, 1
    movzx esi, byte ptr [rsi + rdx]
    mov [rdi], cl
    mov [rdi + rdx], sil
    mov [r9], r8b
8:  ret
4:  mov r8, [rsi + rdx - 16]
    mov r9, [rsi + rdx - 8]
    lea r10, [rdi + rdx - 16]
    cmp rdx, 128
    ja 6f
5:  mov rcx, [rsi]
    mov rdx, [rsi + 8]
    mov [rdi], rcx
    mov [rdi + 8], rdx
    add rsi, 16
    add rdi, 16
    cmp rdi, r10
    jb 5b
    jmp 7f
6:  lea rcx, [rdx - 9]
    shr rcx, 3
    rep movsq
7:  mov [r10], r8
    mov [r10 + 8], r9
    ret
.endm

.pushsection .text.recoverable, "ax"

.global try_copy
try_copy:
    xor eax, eax
    copy_forward

.global try_copy_string
try_copy_string:
    xor eax, eax
    movabs r8, 0xfefefefefefefeff
    movabs r9, 0x8080808080808080
2:  lea r10, [rax + 8]
    cmp r10, rdx
    ja 4f
    mov rcx, [rsi + rax]
    mov [rdi + rax], rcx
    // (word - 0x01..) & ~word & 0x80.. marks the first zero byte.
    lea r11, [rcx + r8]
    not rcx
    and rcx, r11
    and rcx, r9
    jnz 3f
    mov rax, r10
    jmp 2b
3:  bsf rcx, rcx
    shr ecx, 3
    add rax, rcx
    ret
4:  cmp rax, rdx
    je 5f
    movzx ecx, byte ptr [rsi + rax]
    mov [rdi + rax], cl
    jrcxz 5f
    inc rax
    jmp 4b
5:  ret

.global try_compare_exchange
try_compare_exchange:
    mov eax, esi
    lock cmpxchg [rdi], edx
    ret

.popsection
