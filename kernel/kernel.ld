/* The kernel is loaded at 1 MiB, and runs at KERNEL_BASE plus its physical address. */
KERNEL_BASE = 0xffffffff80000000;
ENTRY(pvh_start)

PHDRS {
    note PT_NOTE FLAGS(4);
    boot PT_LOAD FLAGS(7);
    text PT_LOAD FLAGS(5);
    rodata PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    /* Runs before paging, and is not mapped afterwards. */
    . = 1M;
    .note : { KEEP(*(.note.pvh)) } :boot :note
    .boot : { KEEP(*(.boot)) } :boot

    . = ALIGN(4096) + KERNEL_BASE;
    .text : AT(ADDR(.text) - KERNEL_BASE) {
        __text_start = .;
        __recoverable_start = .;
        *(.text.recoverable)
        __recoverable_end = .;
        *(.text .text.*)
    } :text

    .rodata : ALIGN(4096) {
        __rodata_start = .;
        *(.rodata .rodata.* .data.rel.ro .data.rel.ro.*)
    } :rodata
    .got : { *(.got .got.*) } :rodata

    .data : ALIGN(4096) {
        __data_start = .;
        *(.data .data.*)
    } :data
    .bss : {
        *(.bss .bss.*)
        . = ALIGN(4096);
        __kernel_end = .;
    } :data

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment) }
}

ASSERT(__kernel_end - KERNEL_BASE <= 2M, "the kernel must fit in its one page table")
