// A whole ELF shared object. The clock page lies just before it.

.pushsection .rodata.vdso, "a"
.balign 4096
.global vdso_start
vdso_start:
.Lvdso:
    .byte 0x7f, 'E', 'L', 'F', 2, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0
    .short 3, 62 // a shared object for x86-64
    .long 1
    .quad 0, .Lsegments - .Lvdso, 0
    .long 0
    .short 64, 56, 2, 64, 0, 0

.Lsegments:
    .long 1, 5 // PT_LOAD, readable and executable
    .quad 0, 0, 0, 4096, 4096, 4096
    .long 2, 4 // PT_DYNAMIC
    .quad .Ldynamic - .Lvdso, .Ldynamic - .Lvdso, .Ldynamic - .Lvdso
    .quad .Lhash - .Ldynamic, .Lhash - .Ldynamic, 8

.Ldynamic:
    .quad 4, .Lhash - .Lvdso
    .quad 5, .Lstrings - .Lvdso
    .quad 6, .Lsymbols - .Lvdso
    .quad 10, .Lstrings_end - .Lstrings
    .quad 11, 24
    .quad 14, .Lsoname - .Lstrings
    .quad 0x6ffffff0, .Lsymbol_versions - .Lvdso
    .quad 0x6ffffffc, .Lversions - .Lvdso
    .quad 0x6ffffffd, 2
    .quad 0, 0

// One bucket, whose chain goes through every symbol.
.Lhash:
    .long 1, 5, 1
    .long 0, 2, 3, 4, 0

.Lsymbols:
    .quad 0, 0, 0
    .irp name, clock_gettime, gettimeofday, time, getcpu
    .long .Lname_\name - .Lstrings
    .byte 0x12, 0 // a global function
    .short 1
    .quad .L\name - .Lvdso, 0
    .endr

// The object itself, and then the version of every symbol. Go's runtime crashes without these.
.Lversions:
    .short 1, 1, 1, 1
    .long 0xdeebfa1, 20, 28, .Lsoname - .Lstrings, 0 // the name's hash comes first
    .short 1, 0, 2, 1
    .long 0x3ae75f6, 20, 0, .Lversion - .Lstrings, 0
.Lsymbol_versions:
    .short 0, 2, 2, 2, 2

.Lstrings:
    .byte 0
.Lsoname:
    .asciz "linux-vdso.so.1"
.Lversion:
    .asciz "LINUX_2.6"
    .irp name, clock_gettime, gettimeofday, time, getcpu
.Lname_\name:
    .asciz "__vdso_\name"
    .endr
.Lstrings_end:

// Leaves the monotonic time in rax.
.macro read_clock
    lfence
    rdtsc
    shl rdx, 32
    or rax, rdx
    sub rax, [rip + .Lvdso - 4096 + {base}]
    mul qword ptr [rip + .Lvdso - 4096 + {multiplier}]
    shrd rax, rdx, 32
.endm

// From nanoseconds in rax to seconds in rax and nanoseconds in rdx.
.macro split_seconds
    xor edx, edx
    mov ecx, 1000000000
    div rcx
.endm

.balign 16
.Lclock_gettime:
    // The clocks with these bits are real time (0, 5) or monotonic (1, 4, 6, 7).
    mov r8d, 0xf3
    cmp edi, 7
    ja 3f
    bt r8d, edi
    jnc 3f
    read_clock
    mov r8d, 0x21
    bt r8d, edi
    jnc 2f
    add rax, [rip + .Lvdso - 4096 + {realtime_offset}]
2:  split_seconds
    mov [rsi], rax
    mov [rsi + 8], rdx
    xor eax, eax
    ret
3:  mov eax, 228 // clock_gettime
    syscall
    ret

.Lgettimeofday:
    test rdi, rdi
    jz 2f
    read_clock
    add rax, [rip + .Lvdso - 4096 + {realtime_offset}]
    split_seconds
    mov [rdi], rax
    imul rdx, rdx, 274877907 // times 2^38 / 1000
    shr rdx, 38
    mov [rdi + 8], rdx
2:  xor eax, eax
    test rsi, rsi
    jz 3f
    mov [rsi], rax
3:  ret

.Ltime:
    read_clock
    add rax, [rip + .Lvdso - 4096 + {realtime_offset}]
    split_seconds
    test rdi, rdi
    jz 2f
    mov [rdi], rax
2:  ret

.Lgetcpu:
    rdtscp
    xor eax, eax
    test rdi, rdi
    jz 2f
    mov [rdi], ecx
2:  test rsi, rsi
    jz 3f
    mov [rsi], eax
3:  ret

.org .Lvdso + 4096
.popsection
