//! Looking into another process.

use rustix::process::Pid;
use std::ffi::{c_int, c_uint};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::{io, mem::MaybeUninit};
use wire::remains::Code;

/// A request whose data is a number.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Request {
    /// Start tracing, with these options.
    Seize(c_int),
    Interrupt,
    /// Go on until a system call starts or ends, with this signal unless it is 0.
    Syscall(c_int),
    /// Go on, with this signal unless it is 0.
    Continue(c_int),
    Detach,
    /// Stay stopped until `SIGCONT`.
    Listen,
}

pub(crate) fn request(thread: Pid, request: Request) -> io::Result<()> {
    let (request, data) = match request {
        Request::Seize(options) => (libc::PTRACE_SEIZE, options),
        Request::Interrupt => (libc::PTRACE_INTERRUPT, 0),
        Request::Syscall(signal) => (libc::PTRACE_SYSCALL, signal),
        Request::Continue(signal) => (libc::PTRACE_CONT, signal),
        Request::Detach => (libc::PTRACE_DETACH, 0),
        Request::Listen => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: none of these requests touches this process's memory.
    let result = unsafe { libc::ptrace(request, thread.as_raw_pid(), 0usize, data as usize) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The registers of a traced thread, if it has stopped.
pub(crate) fn registers(thread: Pid) -> Option<libc::user_regs_struct> {
    // SAFETY: that is what the request gives.
    unsafe { get(thread, libc::PTRACE_GETREGS) }
}

/// The signal that a traced thread has stopped on its way to getting.
pub(crate) fn signal_info(thread: Pid) -> Option<libc::siginfo_t> {
    // SAFETY: that is what the request gives.
    unsafe { get(thread, libc::PTRACE_GETSIGINFO) }
}

/// The number that goes with the event at which a traced thread has stopped.
pub(crate) fn event_message(thread: Pid) -> Option<u64> {
    // SAFETY: that is what the request gives.
    unsafe { get(thread, libc::PTRACE_GETEVENTMSG) }
}

/// # Safety
/// `request` fills in a `T`.
unsafe fn get<T>(thread: Pid, request: c_uint) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the caller's promise.
    unsafe {
        (libc::ptrace(request, thread.as_raw_pid(), 0usize, value.as_mut_ptr()) == 0).then(|| value.assume_init())
    }
}

/// The memory of a thread that may be traced.
pub(crate) fn memory(thread: Pid) -> impl inspect::Memory {
    let file = File::open(format!("/proc/{thread}/mem"));
    move |address: u64, bytes: &mut [u8]| file.as_ref().is_ok_and(|file| file.read_exact_at(bytes, address).is_ok())
}

/// The executable mappings of files, from the text of `/proc/PID/maps`.
pub(crate) fn code(maps: &[u8]) -> Vec<Code> {
    let mapping = |line: &[u8]| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let &[range, access, offset, ..] = &*Vec::from_iter(str::from_utf8(fields).ok()?.split(' ')) else {
            return None;
        };
        let (start, end) = range.split_once('-').filter(|_| access.contains('x'))?;
        let hex = |field| u64::from_str_radix(field, 16).ok();
        Some(Code { range: hex(start)?..hex(end)?, offset: hex(offset)?, path: path.to_vec().into() })
    };
    maps.split(|&byte| byte == b'\n').filter_map(mapping).collect()
}
