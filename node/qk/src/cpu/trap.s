// Into ring 3 and back. `run_user` and `resume_user` are ordinary calls that return when a trap has come. They give
// the frame if it was a system call, and otherwise null, with the reason in the frame.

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

// With the frame in rdi: leaves ring 0 behind unless the core has been alerted, and loads the XMM registers.
.macro enter_user
    // The lock is also a fence: a core that sets `attention` too late for this test finds `in_user` set.
    lock or byte ptr gs:[{in_user}], 1
    cmp byte ptr gs:[{attention}], 0
    jne .Lalerted
    .irp register, rbx, rbp, r12, r13, r14, r15
    push \register
    .endr
    mov [rdi + {kernel_rsp}], rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps xmm\n, [rdi + {xmm} + 16 * \n]
    .endr
.endm

// Loads the general registers but rsp, with rcx and r11 from these places in the frame.
.macro load_registers rcx_from, r11_from
    mov rcx, [rdi + \rcx_from]
    mov r11, [rdi + \r11_from]
    .set place, 0
    .irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax
    .ifnc \register, r11
    .ifnc \register, rdi
    mov \register, [rdi + place]
    .endif
    .endif
    .set place, place + 8
    .endr
    mov rdi, [rdi + {rdi}]
    swapgs
.endm

.text
.global run_user
run_user:
    enter_user
    push {user_data}
    push [rdi + {rsp}]
    push [rdi + {rflags}]
    push {user_code}
    push [rdi + {rip}]
    load_registers {rcx}, {r11}
    iretq

// sysret is quicker, but takes rip from rcx and the flags from r11, as only the end of a system call may.
.global resume_user
resume_user:
    enter_user
    mov rsp, [rdi + {rsp}]
    load_registers {rip}, {rflags}
    sysretq

.Lalerted:
    mov byte ptr gs:[{in_user}], 0
    xor eax, eax
    ret

.global syscall_entry
syscall_entry:
    swapgs
    inc qword ptr gs:[{traps}]
    mov gs:[{scratch}], rsp
    mov rsp, gs:[{frame}]
    push r11
    push rcx
    push gs:[{scratch}]
    save_frame
    mov rax, rsp
    mov rsp, [rsp + {kernel_rsp}]
    return_from_run_user

// Each vector's stub leaves the same words on the trap stack: vector, error code, rip, cs, rflags, rsp, ss.
.balign 16
.global trap_stubs
trap_stubs:
.set trap, 0
.rept 256
    .balign 16
    .if trap != 8 && (trap < 10 || trap > 14) && trap != 17 && trap != 21 && trap != 29 && trap != 30
    push 0
    .endif
    .byte 0x68              // push, with a 32-bit operand
    .long trap
    .if trap == 2
    jmp .Lnmi
    .else
    jmp .Ltrap
    .endif
    .set trap, trap + 1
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
    mov [rsp + {vector}], rax
    xor eax, eax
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
    // An NMI or the firmware can let it in between `sti` and `hlt`, and that `hlt` would now last for ever.
    push rax
    mov rax, [rsp + 24]
    cmp byte ptr [rax], 0xf4    // hlt
    pop rax
    jne .Lresume_kernel
    inc qword ptr [rsp + 16]
.Lresume_kernel:
    add rsp, 16
    iretq
.Lfatal:
    mov rdi, rsp
    and rsp, -16
    call {fatal}

// This can strike anywhere, so it uses neither gs nor the frame. It may be a panicking core's order to stop. Otherwise it
// is fatal, but for a real node whose chipset reports no error: that only counts it.
.Lnmi:
    cmp byte ptr [rip + {stopping}], 0
    jne .Lstop
    cmp byte ptr [rip + {expects_stray_nmis}], 0
    je .Lfatal_nmi
    push rax
    in al, 0x61             // the two highest bits are errors, and a port that is not there has all set
    inc al
    cmp al, 0x40
    pop rax
    ja .Lfatal_nmi
    lock inc qword ptr [rip + {stray_nmis}]
    add rsp, 16
    iretq
.Lfatal_nmi:
    push 2
    popfq
    jmp .Lfatal
.Lstop:
    hlt
    jmp .Lstop
