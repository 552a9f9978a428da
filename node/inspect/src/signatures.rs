//! What the arguments of system calls are.

use syscalls::Sysno;

/// How an argument is shown.
#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Int,
    Long,
    Flags,
    Mode,
    Address,
    /// A descriptor that a path starts from.
    Directory,
    /// A C string.
    Text,
    /// An array of C strings.
    Texts,
    /// Bytes, whose number is the next argument.
    Given,
    /// Room for bytes, whose number is the result.
    Filled,
}

/// Each argument of `call`. Of one that is not listed, all six registers are shown.
pub fn of(call: Option<Sysno>) -> impl Iterator<Item = Kind> {
    use Kind::*;
    use Sysno::*;
    const UNKNOWN: &[Kind] = &[Address; 6];
    let kinds = call.map_or(UNKNOWN, |call| match call {
        getpid | getppid | gettid | getuid | geteuid | getgid | getegid | getpgrp | setsid | fork | vfork | pause
        | sched_yield | sync | rt_sigreturn | munlockall => &[],
        close | dup | fsync | fdatasync | fchdir | exit | exit_group | alarm | getpgid | getsid | epoll_create => {
            &[Int]
        }
        dup2 | kill | tkill | listen | shutdown | setpgid | flock => &[Int, Int],
        tgkill | socket => &[Int, Int, Int],
        dup3 | close_range => &[Int, Int, Flags],
        socketpair => &[Int, Int, Int, Address],
        eventfd2 | timerfd_create => &[Int, Flags],
        epoll_create1 | mlockall => &[Flags],
        umask => &[Mode],
        fchmod => &[Int, Mode],
        ftruncate => &[Int, Long],
        lseek => &[Int, Long, Int],
        fallocate => &[Int, Flags, Long, Long],
        fadvise64 => &[Int, Long, Long, Int],
        fcntl => &[Int, Int, Address],
        ioctl => &[Int, Flags, Address],
        fstat | fstatfs | clock_gettime | clock_getres | getrusage | getrlimit | setrlimit | getitimer | getgroups => {
            &[Int, Address]
        }
        readv | writev | getdents64 | bind | connect => &[Int, Address, Long],
        preadv | pwritev => &[Int, Address, Int, Long],
        sendmsg | recvmsg => &[Int, Address, Flags],
        accept | getsockname | getpeername | setitimer => &[Int, Address, Address],
        accept4 => &[Int, Address, Address, Flags],
        rt_sigaction | rt_sigprocmask => &[Int, Address, Address, Long],
        sched_getaffinity | sched_setaffinity => &[Int, Long, Address],
        prlimit64 | clock_nanosleep | timerfd_settime => &[Int, Int, Address, Address],
        wait4 => &[Int, Address, Flags, Address],
        waitid => &[Int, Int, Address, Flags, Address],
        epoll_ctl => &[Int, Int, Int, Address],
        epoll_wait | epoll_pwait => &[Int, Address, Int, Int],
        select | pselect6 => &[Int, Address, Address, Address, Address],
        setsockopt => &[Int, Int, Int, Address, Int],
        getsockopt => &[Int, Int, Int, Address, Address],
        process_vm_readv | process_vm_writev => &[Int, Address, Long, Address, Long, Flags],
        read => &[Int, Filled, Long],
        write => &[Int, Given, Long],
        pread64 => &[Int, Filled, Long, Long],
        pwrite64 => &[Int, Given, Long, Long],
        recvfrom => &[Int, Filled, Long, Flags, Address, Address],
        sendto => &[Int, Given, Long, Flags, Address, Int],
        getcwd => &[Filled, Long],
        brk | pipe | uname | sysinfo | times | time | set_tid_address | shmdt => &[Address],
        nanosleep | sigaltstack | gettimeofday | arch_prctl => &[Address, Address],
        munmap | mlock | munlock | set_robust_list | clone3 | rt_sigsuspend => &[Address, Long],
        pipe2 => &[Address, Flags],
        mprotect | msync | getrandom => &[Address, Long, Flags],
        madvise | poll => &[Address, Long, Int],
        ppoll => &[Address, Long, Address, Address],
        rseq => &[Address, Int, Flags, Flags],
        mmap => &[Address, Long, Flags, Flags, Int, Address],
        mremap => &[Address, Long, Long, Flags, Address],
        futex => &[Address, Flags, Int, Address],
        clone => &[Address; 5],
        shmget => &[Flags, Long, Mode],
        shmat => &[Int, Address, Flags],
        shmctl => &[Int, Int, Address],
        chdir | rmdir | unlink | acct => &[Text],
        stat | lstat | statfs => &[Text, Address],
        access | memfd_create => &[Text, Flags],
        mkdir | chmod | creat => &[Text, Mode],
        open => &[Text, Flags, Mode],
        truncate => &[Text, Long],
        chown | lchown => &[Text, Int, Int],
        rename | link | symlink => &[Text, Text],
        readlink => &[Text, Filled, Long],
        execve => &[Text, Texts, Address],
        execveat => &[Directory, Text, Texts, Address, Flags],
        openat => &[Directory, Text, Flags, Mode],
        mkdirat | fchmodat | mknodat => &[Directory, Text, Mode],
        unlinkat | faccessat => &[Directory, Text, Flags],
        faccessat2 => &[Directory, Text, Flags, Flags],
        newfstatat | utimensat => &[Directory, Text, Address, Flags],
        statx => &[Directory, Text, Flags, Flags, Address],
        readlinkat => &[Directory, Text, Filled, Long],
        renameat => &[Directory, Text, Directory, Text],
        renameat2 | linkat => &[Directory, Text, Directory, Text, Flags],
        symlinkat => &[Text, Directory, Text],
        _ => UNKNOWN,
    });
    kinds.iter().copied()
}

/// Whether the result of `call` is an address.
pub fn returns_address(call: Option<Sysno>) -> bool {
    matches!(call, Some(Sysno::brk | Sysno::mmap | Sysno::mremap | Sysno::shmat))
}
