//! The kernel's command line. Anyone at the boot menu can read and edit it, so it holds no secret.

use super::Ip;
use alloc::string::{String, ToString};
use core::fmt;
use core::net::SocketAddrV4;
use core::ops::RangeInclusive;
use wire::Nid;

/// From the least that IPv6 allows a network, which is the least that is met with, to the most that switches carry.
const MTUS: RangeInclusive<u16> = 1280..=9216;

/// The rates that a 16550 can be set to are this, divided by a whole number.
pub const TOP_BAUD: u32 = 115_200;

/// The I/O ports of `ttyS0` to `ttyS3`.
const SERIAL_PORTS: [u16; 4] = [0x3f8, 0x2f8, 0x3e8, 0x2e8];

/// What a real node is told by its boot loader, as words of the form `name=value`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CommandLine {
    /// The standing machine to join.
    pub machine: Option<SocketAddrV4>,
    /// The id to ask it for.
    pub nid: Option<Nid>,
    /// The node's address, in place of one from DHCP.
    pub ip: Option<Ip>,
    /// The longest IP packet that the network carries.
    pub mtu: Option<u16>,
    /// The Ethernet address of the interface to use.
    pub nic: Option<[u8; 6]>,
    /// Whether each hardware thread of a core counts as a core.
    pub smt: bool,
    /// The serial console.
    pub console: Serial,
    /// The processor's features that are to be left unused.
    pub without: Features,
}

/// A serial port and its rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Serial {
    /// The digit of `ttyS0` to `ttyS3`.
    pub unit: u8,
    /// Bits a second.
    pub baud: u32,
}

/// Some of the features that QK uses where a processor has them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Features(u8);

/// A word that is not understood.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadWord {
    word: String,
    expected: &'static str,
}

impl CommandLine {
    /// Reads a whole line.
    pub fn parse(text: &str) -> Result<Self, BadWord> {
        Self::default().with(text)
    }

    /// Reads more words. The last of a name counts.
    pub fn with(mut self, text: &str) -> Result<Self, BadWord> {
        for word in text.split_ascii_whitespace() {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            self.set(name, value).map_err(|expected| BadWord { word: word.to_string(), expected })?;
        }
        Ok(self)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        match name {
            "machine" => {
                let machine =
                    value.parse().ok().filter(|at: &SocketAddrV4| at.port() != 0 && !at.ip().is_unspecified());
                self.machine = Some(machine.ok_or("an IPv4 address and a port, as in machine=10.0.0.1:51834")?);
            }
            "nid" => {
                let nid = value.parse().ok().map(Nid).filter(|&nid| nid != Nid::SERVICE);
                self.nid = Some(nid.ok_or("a node's number, as in nid=7")?);
            }
            "ip" => {
                let expected = "an address, its prefix and perhaps a router, as in ip=10.0.0.7/24,10.0.0.254";
                self.ip = Some(Ip::parse(value).ok_or(expected)?);
            }
            "mtu" => self.mtu = Some(value.parse().ok().filter(|mtu| MTUS.contains(mtu)).ok_or("1280 to 9216")?),
            "nic" => self.nic = Some(ethernet(value).ok_or("an Ethernet address, as in nic=52:54:00:12:34:56")?),
            "smt" => self.smt = ["off", "on"].iter().position(|&word| word == value).ok_or("on or off")? == 1,
            "console" => {
                let expected = "ttyS0 to ttyS3, and perhaps a rate that divides 115200, as in console=ttyS1,57600";
                self.console = Serial::parse(value).ok_or(expected)?;
            }
            "without" => {
                self.without = Features::parse(value).ok_or("a list of x2apic, tsc-deadline, pcid, smep and smap")?;
            }
            _ => return Err("machine=, nid=, ip=, mtu=, nic=, smt=, console= or without="),
        }
        Ok(())
    }
}

fn ethernet(text: &str) -> Option<[u8; 6]> {
    let (mut address, mut parts) = ([0; 6], text.split(':'));
    for byte in &mut address {
        let digits = parts.next().filter(|part| part.len() == 2 && !part.starts_with('+'))?;
        *byte = u8::from_str_radix(digits, 16).ok()?;
    }
    parts.next().is_none().then_some(address)
}

/// The words that differ from the defaults. None has a character that a boot loader's script treats specially.
impl fmt::Display for CommandLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        use alloc::format;
        let Serial { unit, baud } = self.console;
        let words = [
            self.machine.map(|machine| format!("machine={machine}")),
            self.nid.map(|nid| format!("nid={}", nid.0)),
            self.ip.map(|ip| format!("ip={ip}")),
            self.mtu.map(|mtu| format!("mtu={mtu}")),
            self.nic.map(|nic| format!("nic={}", nic.map(|byte| format!("{byte:02x}")).join(":"))),
            self.smt.then(|| "smt=on".to_string()),
            (self.console != Serial::default()).then(|| format!("console=ttyS{unit},{baud}")),
            (self.without != Features::NONE).then(|| format!("without={}", self.without)),
        ];
        out.write_str(&words.into_iter().flatten().collect::<alloc::vec::Vec<_>>().join(" "))
    }
}

impl Default for Serial {
    fn default() -> Self {
        Self { unit: 0, baud: TOP_BAUD }
    }
}

impl Serial {
    fn parse(text: &str) -> Option<Self> {
        let (port, baud) = text.split_once(',').map_or((text, Ok(TOP_BAUD)), |(port, baud)| (port, baud.parse()));
        let unit = port.strip_prefix("ttyS")?.parse().ok().filter(|&unit| usize::from(unit) < SERIAL_PORTS.len())?;
        Some(Self { unit, baud: baud.ok().filter(|&baud| baud > 1 && TOP_BAUD.is_multiple_of(baud))? })
    }

    /// Its first I/O port.
    pub fn port(self) -> u16 {
        SERIAL_PORTS[usize::from(self.unit)]
    }
}

impl Features {
    /// None.
    pub const NONE: Self = Self(0);
    /// The local APIC as model-specific registers, with ids of 32 bits.
    pub const X2APIC: Self = Self(1);
    /// The APIC's timer, set by the time-stamp counter.
    pub const TSC_DEADLINE: Self = Self(1 << 1);
    /// Tags that keep several address spaces in the TLB.
    pub const PCID: Self = Self(1 << 2);
    /// Ring 0 cannot run user pages.
    pub const SMEP: Self = Self(1 << 3);
    /// Ring 0 cannot touch user pages.
    pub const SMAP: Self = Self(1 << 4);
    /// Every one.
    pub const ALL: Self = Self((1 << Self::NAMES.len()) - 1);

    /// By bit.
    const NAMES: [&str; 5] = ["x2apic", "tsc-deadline", "pcid", "smep", "smap"];

    fn parse(text: &str) -> Option<Self> {
        let bit = |name: &str| Self::NAMES.iter().position(|&known| known == name);
        text.split(',').try_fold(Self::NONE, |all, name| Some(Self(all.0 | 1 << bit(name)?)))
    }

    /// Whether all of `others` are among these.
    pub fn has(self, others: Self) -> bool {
        self.0 & others.0 == others.0
    }

    /// These with `others` too, if `present`, and otherwise without them.
    pub fn set(self, others: Self, present: bool) -> Self {
        Self(if present { self.0 | others.0 } else { self.0 & !others.0 })
    }
}

impl fmt::Display for Features {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut names = (0..).zip(Self::NAMES).filter(|(bit, _)| self.has(Self(1 << bit))).map(|(_, name)| name);
        out.write_str(names.next().unwrap_or("none"))?;
        names.try_for_each(|name| write!(out, ",{name}"))
    }
}

impl fmt::Display for BadWord {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "bad word {:?} for the kernel's command line: expected {}", self.word, self.expected)
    }
}

impl core::error::Error for BadWord {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_written_as_it_was_read() {
        let full = "machine=10.0.0.1:51834 nid=7 ip=10.0.0.7/24,10.0.0.254 mtu=9000 nic=52:54:00:ab:cd:0f \
                    smt=on console=ttyS1,57600 \
                    without=x2apic,pcid";
        for text in ["", "machine=192.168.1.1:9", full] {
            assert_eq!(CommandLine::parse(text).unwrap().to_string(), text);
        }
        let line = CommandLine::parse(full).unwrap().with(" nid=8\tsmt=off ").unwrap();
        assert_eq!((line.nid, line.smt, line.console.port()), (Some(Nid(8)), false, 0x2f8));
        assert!(line.without.has(Features::PCID) && !line.without.has(Features::SMAP));
    }

    #[test]
    fn a_bad_word_is_named() {
        let words = "key=00 machine machine=10.0.0.1 machine=0.0.0.0:1 nid=-1 mtu=100 nic=52:54:00:12:34 smt=1 \
                     ip=10.0.0.7 ip=10.0.0.7/33 ip=0.0.0.0/8 ip=10.0.0.7/8, \
                     nic=52:54:00:12:34:56:78 console=ttyS4 console=ttyS0,0 console=ttyS0,50000 without= without=sse";
        for word in words.split(' ') {
            assert!(CommandLine::parse(word).unwrap_err().to_string().contains(word), "{word}");
        }
    }
}
