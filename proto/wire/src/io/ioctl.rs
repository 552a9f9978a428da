//! The `ioctl(2)` requests that are forwarded. Each one's argument is a number or one flat structure, so neither side
//! follows a pointer of the other's.

use linux_raw_sys::ioctl as linux;

/// The size of `struct ifreq`.
pub const IFREQ: usize = 40;

/// The most that `SIOCGIFCONF` gives: it is answered with the array that `struct ifconf` points to.
pub const MAX_INTERFACES: usize = 256;

/// The size of the kernel's `struct termios`.
const TERMIOS: usize = 36;
/// The size of `struct termios2`.
const TERMIOS2: usize = 44;
/// The size of `struct winsize`.
const WINSIZE: usize = 8;
/// The size of an `int`.
const INT: usize = 4;

/// What a request's argument is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// A number, which travels as eight bytes, least first.
    Number,
    /// The address of a structure.
    Structure {
        /// How many bytes the call reads.
        input: usize,
        /// How many it writes.
        output: usize,
    },
    /// The address of a `struct ifconf`.
    Interfaces,
}

/// The shape of `request`, if it is forwarded.
pub fn shape(request: u32) -> Option<Shape> {
    let (input, output) = match request {
        linux::TCSBRK | linux::TCXONC | linux::TCFLSH => return Some(Shape::Number),
        linux::SIOCGIFCONF => return Some(Shape::Interfaces),
        linux::TCGETS => (0, TERMIOS),
        linux::TCSETS | linux::TCSETSW | linux::TCSETSF => (TERMIOS, 0),
        linux::TCGETS2 => (0, TERMIOS2),
        linux::TCSETS2 | linux::TCSETSW2 | linux::TCSETSF2 => (TERMIOS2, 0),
        linux::TIOCGWINSZ => (0, WINSIZE),
        linux::TIOCSWINSZ => (WINSIZE, 0),
        linux::FIONREAD | linux::TIOCOUTQ | linux::SIOCATMARK => (0, INT),
        linux::SIOCGIFNAME
        | linux::SIOCGIFINDEX
        | linux::SIOCGIFFLAGS
        | linux::SIOCGIFADDR
        | linux::SIOCGIFDSTADDR
        | linux::SIOCGIFBRDADDR
        | linux::SIOCGIFNETMASK
        | linux::SIOCGIFHWADDR
        | linux::SIOCGIFMETRIC
        | linux::SIOCGIFMTU
        | linux::SIOCGIFTXQLEN => (IFREQ, IFREQ),
        _ => return None,
    };
    Some(Shape::Structure { input, output })
}
