// Into ring 3 and back. `run_user` is an ordinary call that returns when a trap has come.

// The general registers but rsp, in the order of `Registers`.
.macro pop_registers
    .irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
    pop \register
    .endr
.endm

// With rsp at the end of them in a frame: saves them and the XMM registers, and leaves ring 3 behind.
.macro save_frame
    .irp register, rcx, rax, rdx, rbx, rbp, rsi, rdi, r15, r14, r13, r12, r11, r10, r9, r8
    push \register
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps [rsp + {xmm} + 16 * \n], xmm\n
    .endr
    mov byte ptr gs:[{in_user}], 0
.endm

.macro return_from_run_user
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop \register
    .endr
    ret
.endm

.text
.global run_user
run_user:
    // The exchange is also a fence: a core that sets `attention` too late for this test finds `in_user` set.
    mov al, 1
    xchg al, byte ptr gs:[{in_user}]
    cmp byte ptr gs:[{attention}], 0
    jne .Lattend
    .irp register, rbx, rbp, r12, r13, r14, r15
    push \register
    .endr
    mov [rdi + {kernel_rsp}], rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps xmm\n, [rdi + {xmm} + 16 * \n]
    .endr
    mov rsp, rdi
    pop_registers
    // sysret takes rip from rcx and the flags from r11, so it serves when those are as `syscall` left them.
    cmp rcx, [rsp + 8]
    jne .Lreturn_by_iret
    cmp r11, [rsp + 16]
    jne .Lreturn_by_iret
    pop rsp
    swapgs
    sysretq
.Lreturn_by_iret:
    // The five words that iret pops go where the frame has room for them.
    mov gs:[{scratch}], rax
    mov rax, rsp
    lea rsp, [rax - {rsp} + {iret_end}]
    push {user_data}
    push [rax]
    push [rax + 16]
    push {user_code}
    push [rax + 8]
    mov rax, gs:[{scratch}]
    swapgs
    iretq
.Lattend:
    mov byte ptr gs:[{in_user}], 0
    mov eax, {attend}
    ret

.global syscall_entry
syscall_entry:
    swapgs
    mov gs:[{scratch}], rsp
    mov rsp, gs:[{frame}]
    push r11
    push rcx
    push gs:[{scratch}]
    save_frame
    mov rsp, [rsp + {kernel_rsp}]
    mov eax, {syscall}
    return_from_run_user

// Each vector's stub leaves the same words on the trap stack: vector, error code, rip, cs, rflags, rsp, ss.
.balign 16
.global trap_stubs
trap_stubs:
.set vector, 0
.rept 256
    .balign 16
    .if vector != 8 && (vector < 10 || vector > 14) && vector != 17 && vector != 21 && vector != 29 && vector != 30
    push 0
    .endif
    .byte 0x68              // push, with a 32-bit operand
    .long vector
    jmp .Ltrap
    .set vector, vector + 1
.endr

.Ltrap:
    push 2                  // clear the flags that user code may have set
    popfq
    test byte ptr [rsp + 24], 3
    jz .Ltrap_in_kernel
    swapgs
    mov gs:[{scratch}], rax
    mov rax, rsp
    mov rsp, gs:[{frame}]
    push [rax + 32]
    push [rax + 16]
    push [rax + 40]
    xchg rax, gs:[{scratch}]
    save_frame
    mov rcx, gs:[{scratch}]
    mov rax, [rcx + 8]
    mov [rsp + {error}], rax
    mov rax, [rcx]
    mov rsp, [rsp + {kernel_rsp}]
    return_from_run_user

.Ltrap_in_kernel:
    // A single step over `mov ss` arrives one instruction late, which may be here. It is dropped.
    cmp qword ptr [rsp], 1
    je .Lresume_kernel
    cmp qword ptr [rsp], 32
    jb .Lfatal
    // An interrupt, so the core was in `halt`: give that the vector, with interrupts off.
    push [rsp]
    pop gs:[{scratch}]
    btr qword ptr [rsp + 32], 9
.Lresume_kernel:
    add rsp, 16
    iretq
.Lfatal:
    mov rdi, rsp
    and rsp, -16
    call {fatal}
