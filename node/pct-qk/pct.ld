/* The PCT: a static program whose segments start on page boundaries. */
ENTRY(_start)

SECTIONS {
    . = 4M;
    .text : { *(.text .text.*) }
    .rodata ALIGN(4K) : { *(.rodata .rodata.*) }
    .data ALIGN(4K) : { *(.data .data.* .got .got.*) }
    .bss : { *(.bss .bss.*) }
    /DISCARD/ : { *(.eh_frame* .gcc_except_table* .note.* .comment) }
}
