// From the boot loader's 32-bit mode, and from the other cores' real mode, to Rust in the top 2 GB.

.set KERNEL_BASE, 0xffffffff80000000
.set TABLE, 0x3                 // present, writable
.set LARGE_PAGE, 0x183          // present, writable, large, global
.set CODE64, 0x08
.set DATA, 0x10
.set CODE32, 0x18
.set MULTIBOOT2, 0xe85250d6
.set OPTIONAL, 1 << 16

// XEN_ELFNOTE_PHYS32_ENTRY, which tells a PVH loader where to start.
.section .note.pvh, "a", @note
    .balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad pvh_entry - KERNEL_BASE

.section .text.boot, "ax"
// Multiboot2's header (its specification, section 3.1), which must be near the start of the file.
    .balign 8
multiboot2_header:
    .long MULTIBOOT2, 0, 9f - multiboot2_header, -(MULTIBOOT2 + (9f - multiboot2_header))
    .long 5 | OPTIONAL, 20, 0, 0, 0, 0  // a frame buffer of any shape will do, and UEFI has no other screen
    .long 0, 8
9:

.code32
.global pvh_entry, multiboot2_entry
pvh_entry:
    xor %eax, %eax
multiboot2_entry:               // %eax tells the protocol, and %ebx points to the loader's information
    cld
    mov %eax, %esi
    mov $(bss_start - KERNEL_BASE), %edi
    mov $(kernel_end - KERNEL_BASE), %ecx
    sub %edi, %ecx
    shr $2, %ecx
    xor %eax, %eax
    rep stosl
    mov $(boot_directories - KERNEL_BASE), %edi
    mov $LARGE_PAGE, %eax
1:  mov %eax, (%edi)
    add $8, %edi
    add $0x200000, %eax
    jnc 1b
    lgdt boot_gdt_pointer - KERNEL_BASE

enter_long_mode:                // %ebx is zero on all cores but the first
    mov $0x620, %eax            // PAE, OSFXSR, OSXMMEXCPT
    mov %eax, %cr4
    mov $(boot_root - KERNEL_BASE), %eax
    mov %eax, %cr3
    mov $0xc0000080, %ecx       // EFER: system calls, long mode, no-execute
    rdmsr
    or $0x901, %eax
    wrmsr
    mov $0x80050033, %eax       // paging, alignment checks, write protection, native x87 errors, protection
    mov %eax, %cr0
    ljmp $CODE64, $(2f - KERNEL_BASE)

other_core_protected:
    mov $DATA, %eax
    mov %eax, %ds
    xor %ebx, %ebx
    jmp enter_long_mode

.code64
2:  mov $3f, %rax
    jmp *%rax
3:  test %ebx, %ebx
    jz 4f
    mov %esi, %edi
    mov %ebx, %esi
    mov $boot_stack_end, %rsp
    call {first_core}
4:  mov $1, %eax                // take the next stack
    lock xadd %eax, {stacks_taken}
    mov {stacks}(, %rax, 8), %rsp
    call {other_core}

// Copied to a page below 1 MB, where the other cores start.
.code16
.global trampoline, trampoline_end
trampoline:
    lgdtl %cs:(boot_gdt_pointer - trampoline)
    mov $1, %eax
    mov %eax, %cr0
    ljmpl $CODE32, $(other_core_protected - KERNEL_BASE)
boot_gdt_pointer:
    .word 4 * 8 - 1
    .long boot_gdt - KERNEL_BASE
trampoline_end:
.code64

// The first 4 GB appear at address 0 until Rust runs, and in the direct map. The first also holds the kernel.
.section .data.boot, "aw"
    .balign 4096
.global boot_root
boot_root:
    .quad boot_direct - KERNEL_BASE + TABLE
    .fill 255, 8, 0
    .quad boot_direct - KERNEL_BASE + TABLE + (1 << 63)
    .fill 254, 8, 0
    .quad boot_kernel - KERNEL_BASE + TABLE
boot_direct:
    .irp gigabyte, 0, 1, 2, 3
    .quad boot_directories - KERNEL_BASE + 4096 * \gigabyte + TABLE
    .endr
    .fill 508, 8, 0
boot_kernel:
    .fill 510, 8, 0
    .quad boot_directories - KERNEL_BASE + TABLE
    .quad 0
boot_gdt:
    .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cf9b000000ffff

.section .bss.boot, "aw", @nobits
    .balign 4096
    .skip {stack_size}
boot_stack_end:
boot_directories:
    .skip 4 * 4096

.text
