// Runs a program with process_vm_readv and writev denied, as containers do, and without MADV_COLLAPSE, as on a kernel
// before 6.1.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL_IF(value, error) BPF_JUMP(BPF_JMP | BPF_JEQ, value, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | error)

enum { COLLAPSE = 25 };

int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        LOAD(nr),
        FAIL_IF(SYS_process_vm_readv, EPERM),
        FAIL_IF(SYS_process_vm_writev, EPERM),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_madvise, 0, 3),
        LOAD(args[2]),
        FAIL_IF(COLLAPSE, EINVAL),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (argc > 1 && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        execv(argv[1], argv + 1);
    perror("sandbox");
    return 1;
}
