//! `process_vm_readv` and `process_vm_writev`, with which MPIs move large messages, as plain copies.

use crate::mpi::Session;
use crate::span::Span;
use libc::{c_long, c_ulong, iovec, pid_t};

#[derive(Clone, Copy)]
enum Direction {
    Read,
    Write,
}

macro_rules! export {
    ($name:ident, $number:ident, $direction:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: pid_t,
            local: *const iovec,
            local_count: c_ulong,
            remote: *const iovec,
            remote_count: c_ulong,
            flags: c_ulong,
        ) -> isize {
            // SAFETY: the caller keeps the system call's contract.
            unsafe {
                if flags == 0
                    && let (Some(ours), Some(theirs)) = (vectors(local, local_count), vectors(remote, remote_count))
                    && let Some(copied) = copy(pid, ours, theirs, Direction::$direction)
                {
                    return copied as isize;
                }
                libc::syscall(libc::$number, c_long::from(pid), local, local_count, remote, remote_count, flags)
                    as isize
            }
        }
    };
}

export!(process_vm_readv, SYS_process_vm_readv, Read);
export!(process_vm_writev, SYS_process_vm_writev, Write);

/// The vectors, unless they are plainly ones for the kernel to refuse.
unsafe fn vectors<'a>(first: *const iovec, count: c_ulong) -> Option<&'a [iovec]> {
    if first.is_null() || count > libc::UIO_MAXIOV as c_ulong {
        return None;
    }
    // SAFETY: the caller of the system call passed this many.
    let vectors = unsafe { std::slice::from_raw_parts(first, count as usize) };
    vectors.iter().all(|vector| !vector.iov_base.is_null() && vector.iov_len <= isize::MAX as usize).then_some(vectors)
}

fn span(vector: &iovec) -> Span {
    Span::new(vector.iov_base.cast(), vector.iov_len)
}

/// Copies, if `pid` is a peer and all of `remote` can be seen.
unsafe fn copy(pid: pid_t, local: &[iovec], remote: &[iovec], direction: Direction) -> Option<usize> {
    let session = Session::get()?;
    let window = session.window_of(pid).filter(|window| !window.is_withdrawn())?;
    let seen = |vector| Some(Span::new(session.space.address(window.token(span(vector))?), vector.iov_len));
    if !remote.iter().all(|vector| seen(vector).is_some()) {
        return None;
    }
    session.space.refresh();
    let (local, remote) = (local.iter().map(span), remote.iter().filter_map(seen));
    // SAFETY: the caller answers for its own memory, and the peer's lies in its window.
    let copied = unsafe {
        match direction {
            Direction::Read => scatter(local, remote),
            Direction::Write => scatter(remote, local),
        }
    };
    session.counts.copied_bytes.add(copied as u64);
    Some(copied)
}

/// Copies until either list ends, and returns how many bytes that was.
unsafe fn scatter(mut targets: impl Iterator<Item = Span>, sources: impl Iterator<Item = Span>) -> usize {
    let (mut target, mut copied) = (Span::EMPTY, 0);
    for mut source in sources {
        while source.len != 0 {
            if target.len == 0 {
                let Some(next) = targets.next() else { return copied };
                target = next;
            }
            let len = source.len.min(target.len);
            // SAFETY: the caller answers for every span.
            unsafe { target.fill_from(source) };
            (source, target, copied) = (source.skip(len), target.skip(len), copied + len);
        }
    }
    copied
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(bytes: &mut [u8], lens: &[usize]) -> impl Iterator<Item = Span> {
        let whole = Span::new(bytes.as_mut_ptr(), bytes.len());
        lens.iter().scan(0, move |offset, &len| Some(whole.part(std::mem::replace(offset, *offset + len), len)))
    }

    #[test]
    fn lists_of_different_shapes_are_copied_until_one_ends() {
        for (targets, sources, expected) in
            [(&[3, 0, 5][..], &[1, 6, 0, 3][..], 8), (&[10], &[2, 2], 4), (&[], &[1], 0)]
        {
            let (mut target, mut source) = ([0; 10], *b"0123456789");
            // SAFETY: every span lies in one of the two arrays.
            assert_eq!(unsafe { scatter(cut(&mut target, targets), cut(&mut source, sources)) }, expected);
            assert_eq!(target[..expected], source[..expected]);
            assert!(target[expected..].iter().all(|&byte| byte == 0));
        }
    }
}
