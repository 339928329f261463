/* A native program: text, read-only data, then data and bss, each on pages of its own. */
ENTRY(_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    rodata PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    . = 0x7f8000040000; /* PROGRAM_BASE */
    .text : {
        __recoverable_start = .;
        *(.text.recoverable)
        __recoverable_end = .;
        *(.text .text.*)
    } :text

    .rodata : ALIGN(4096) { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.*) } :rodata
    .got : { *(.got .got.*) } :rodata

    .data : ALIGN(4096) { *(.data .data.*) } :data
    .bss : { *(.bss .bss.*) } :data

    ASSERT(. <= 0x7f8000380000, "the program must end below HEAP")

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment .note.*) }
}
