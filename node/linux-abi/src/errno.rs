//! Why a system call failed.

use crate::platform::{BadAddress, Exhausted};

/// One of Linux's error numbers, named as in rustix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub i32);

macro_rules! errnos {
    ($($name:ident = $linux:ident,)*) => {
        impl Errno {
            $(
                #[doc = concat!("`", stringify!($linux), "`.")]
                pub const $name: Errno = Errno(linux_raw_sys::errno::$linux as i32);
            )*
        }
    };
}

errnos! {
    PERM = EPERM, NOENT = ENOENT, SRCH = ESRCH, INTR = EINTR, IO = EIO, NXIO = ENXIO, TOOBIG = E2BIG,
    NOEXEC = ENOEXEC, BADF = EBADF, CHILD = ECHILD, AGAIN = EAGAIN, NOMEM = ENOMEM, ACCESS = EACCES,
    FAULT = EFAULT, BUSY = EBUSY, EXIST = EEXIST, XDEV = EXDEV, NODEV = ENODEV, NOTDIR = ENOTDIR, ISDIR = EISDIR,
    INVAL = EINVAL, NFILE = ENFILE, MFILE = EMFILE, NOTTY = ENOTTY, TXTBSY = ETXTBSY, FBIG = EFBIG,
    NOSPC = ENOSPC, SPIPE = ESPIPE, ROFS = EROFS, MLINK = EMLINK, PIPE = EPIPE, DOM = EDOM, RANGE = ERANGE,
    DEADLK = EDEADLK, NAMETOOLONG = ENAMETOOLONG, NOLCK = ENOLCK, NOSYS = ENOSYS, NOTEMPTY = ENOTEMPTY,
    LOOP = ELOOP, IDRM = EIDRM, NODATA = ENODATA, PROTO = EPROTO, BADMSG = EBADMSG, OVERFLOW = EOVERFLOW,
    BADFD = EBADFD, LIBBAD = ELIBBAD, NOTSOCK = ENOTSOCK, DESTADDRREQ = EDESTADDRREQ, MSGSIZE = EMSGSIZE,
    PROTOTYPE = EPROTOTYPE, NOPROTOOPT = ENOPROTOOPT, PROTONOSUPPORT = EPROTONOSUPPORT,
    SOCKTNOSUPPORT = ESOCKTNOSUPPORT, OPNOTSUPP = EOPNOTSUPP, AFNOSUPPORT = EAFNOSUPPORT,
    ADDRINUSE = EADDRINUSE, ADDRNOTAVAIL = EADDRNOTAVAIL, NETDOWN = ENETDOWN, NETUNREACH = ENETUNREACH,
    CONNABORTED = ECONNABORTED, CONNRESET = ECONNRESET, NOBUFS = ENOBUFS, ISCONN = EISCONN,
    NOTCONN = ENOTCONN, TOOMANYREFS = ETOOMANYREFS, TIMEDOUT = ETIMEDOUT, CONNREFUSED = ECONNREFUSED,
    HOSTUNREACH = EHOSTUNREACH, ALREADY = EALREADY, INPROGRESS = EINPROGRESS, STALE = ESTALE, DQUOT = EDQUOT,
    CANCELED = ECANCELED,
}

/// A signal interrupted the call. Programs never see these numbers: the call starts again, or fails with `EINTR`.
impl Errno {
    /// Start again, unless a handler without `SA_RESTART` runs. Linux's `ERESTARTSYS`.
    pub const RESTART: Errno = Errno(512);
    /// Start again, unless any handler runs. Linux's `ERESTARTNOHAND`.
    pub const RESTART_UNLESS_HANDLED: Errno = Errno(514);
}

impl From<BadAddress> for Errno {
    fn from(_: BadAddress) -> Self {
        Errno::FAULT
    }
}

impl From<Exhausted> for Errno {
    fn from(_: Exhausted) -> Self {
        Errno::NOMEM
    }
}
