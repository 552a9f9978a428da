// The C library functions that compiled Rust calls. QEMU emulates the string instructions slowly, and AVX would
// destroy the upper halves of a rank's registers. Long copies go through a general register: emulated, that is twice as
// fast as SSE, and on a real core still faster than memory.

.macro function name
    .section .text.\name, "ax"
    .global \name
    .type \name, @function
\name:
.endm

// Up to 64 bytes are all loaded before any is stored, and longer copies run away from the overlap, so one function
// serves as both.
function memmove
.global memcpy
memcpy:
    mov rax, rdi
    cmp rdx, 16
    jb .Lcopy_under_16
    movups xmm4, [rsi]
    movups xmm7, [rsi + rdx - 16]
    cmp rdx, 32
    jbe .Lcopy_ends
    movups xmm5, [rsi + 16]
    movups xmm6, [rsi + rdx - 32]
    cmp rdx, 64
    jbe .Lcopy_wide_ends
    lea r8, [rdx - 64]
    mov rcx, rdi
    sub rcx, rsi
    cmp rcx, rdx
    jb .Lcopy_backward
    movups xmm4, [rsi + r8]
    movups xmm5, [rsi + r8 + 16]
    add r8, rdi
.Lcopy_forward:
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    mov rcx, [rsi + 8 * \n]
    mov [rdi + 8 * \n], rcx
    .endr
    add rsi, 64
    add rdi, 64
    cmp rdi, r8
    jb .Lcopy_forward
    mov rdi, r8
    mov edx, 64
    jmp .Lcopy_wide_ends
.Lcopy_backward:
    movups xmm6, [rsi + 32]
    movups xmm7, [rsi + 48]
.Lcopy_backward_turn:
    .irp n, 0, 1, 2, 3
    movups xmm\n, [rsi + r8 + 16 * \n]
    .endr
    .irp n, 0, 1, 2, 3
    movups [rdi + r8 + 16 * \n], xmm\n
    .endr
    sub r8, 64
    jg .Lcopy_backward_turn
    mov edx, 64
.Lcopy_wide_ends:
    movups [rdi + 16], xmm5
    movups [rdi + rdx - 32], xmm6
.Lcopy_ends:
    movups [rdi], xmm4
    movups [rdi + rdx - 16], xmm7
    ret
.Lcopy_under_16:
    cmp edx, 8
    jb .Lcopy_under_8
    mov rcx, [rsi]
    mov rsi, [rsi + rdx - 8]
    mov [rdi], rcx
    mov [rdi + rdx - 8], rsi
    ret
.Lcopy_under_8:
    cmp edx, 4
    jb .Lcopy_under_4
    mov ecx, [rsi]
    mov esi, [rsi + rdx - 4]
    mov [rdi], ecx
    mov [rdi + rdx - 4], esi
    ret
.Lcopy_under_4:
    test edx, edx
    jz .Lcopied
    mov r8d, edx
    shr r8d, 1
    mov cl, [rsi]
    mov r9b, [rsi + r8]
    mov sil, [rsi + rdx - 1]
    mov [rdi], cl
    mov [rdi + r8], r9b
    mov [rdi + rdx - 1], sil
.Lcopied:
    ret

function memset
    mov rax, rdi
    cmp rdx, 16
    jb .Lset_bytes
    movzx esi, sil
    imul esi, esi, 0x01010101
    movd xmm0, esi
    pshufd xmm0, xmm0, 0
    movups [rdi + rdx - 16], xmm0
    jmp .Lset_wide_test
.Lset_wide:
    .irp n, 0, 1, 2, 3
    movups [rdi + 16 * \n], xmm0
    .endr
    add rdi, 64
.Lset_wide_test:
    sub rdx, 64
    jae .Lset_wide
    add rdx, 48
    jle .Lset
.Lset_narrow:
    movups [rdi], xmm0
    add rdi, 16
    sub rdx, 16
    jg .Lset_narrow
    ret
.Lset_byte:
    mov [rdi + rdx], sil
.Lset_bytes:
    sub rdx, 1
    jae .Lset_byte
.Lset:
    ret

function memcmp
.global bcmp
bcmp:
    xor eax, eax
    xor ecx, ecx
    jmp .Lcompare_test
.Lcompare:
    movzx eax, byte ptr [rdi + rcx]
    movzx r8d, byte ptr [rsi + rcx]
    sub eax, r8d
    jnz .Lcompared
    inc rcx
.Lcompare_test:
    cmp rcx, rdx
    jb .Lcompare
.Lcompared:
    ret

function strlen
    mov rax, -1
.Lmeasure:
    inc rax
    cmp byte ptr [rdi + rax], 0
    jne .Lmeasure
    ret

// The prebuilt libraries name the unwinder, but a panic never reaches it.
function rust_eh_personality
.global _Unwind_Resume
_Unwind_Resume:
    ud2

.purgem function
.text
