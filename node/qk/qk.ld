/* QK loads at 1 MB and runs in the top 2 GB. Code shares no page with data, which QEMU would emulate slowly. */
/* A Multiboot2 loader starts at the entry, and a PVH loader where the note says. */
ENTRY(multiboot2_entry)

KERNEL_BASE = 0xffffffff80000000;

PHDRS {
    text PT_LOAD;
    data PT_LOAD;
    note PT_NOTE;
}

SECTIONS {
    . = KERNEL_BASE + 1M;
    .text : AT(ADDR(.text) - KERNEL_BASE) {
        KEEP(*(.text.boot))
        /* QEMU runs a loop that crosses a page several times slower, so those that all data passes through start one. */
        . = ALIGN(4K);
        *(.text.memmove .text.memset .text.*xxh64*)
        . = ALIGN(4K);
        *(.text.*siphasher* .text.*packet3Key3tag*)
        *(.text .text.*)
    } :text
    .note ALIGN(4K) : AT(ADDR(.note) - KERNEL_BASE) { KEEP(*(.note.pvh)) } :text :note
    .rodata : AT(ADDR(.rodata) - KERNEL_BASE) { *(.rodata .rodata.*) } :text
    .data ALIGN(4K) : AT(ADDR(.data) - KERNEL_BASE) { *(.data .data.* .got .got.*) } :data
    .bss ALIGN(4K) : AT(ADDR(.bss) - KERNEL_BASE) {
        bss_start = .;
        *(.bss .bss.*)
        . = ALIGN(4K);
        kernel_end = .;
    } :data
    /DISCARD/ : { *(.eh_frame* .gcc_except_table* .note.* .comment) }
}
