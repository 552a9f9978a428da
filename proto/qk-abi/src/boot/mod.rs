//! What a node is given at boot.

mod command_line;
mod ip;

pub use command_line::{BadWord, CommandLine, Features, Serial, TOP_BAUD};
pub use ip::Ip;

use serde::{Deserialize, Serialize};
use wire::Nid;

/// The one boot module (QEMU's `-initrd`, GRUB's `module2`), as [`wire::encode`] writes it. It is no command line, so it can hold a key.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Module<'a> {
    /// The node's settings.
    pub settings: Settings,
    /// The PCT, a static ELF program.
    pub pct: &'a [u8],
}

/// What QK cannot find out for itself.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Settings {
    /// The machine's key, which authenticates load, control and I/O messages.
    pub key: [u8; 16],
    /// What wrote a real node's image. Its machine must be of the same build.
    pub build: wire::join::Build,
    /// What the service side knows of a node that it starts itself. Real nodes all boot one image, and have none.
    pub local: Option<Local>,
}

/// The settings of a node that is a guest on the service host.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Local {
    /// The node's id, from which its network addresses follow.
    pub nid: Nid,
    /// Randomness for this boot alone.
    pub seed: [u8; 32],
    /// The rate of the local APIC's timer, against which the time-stamp counter is measured.
    pub apic_timer_hz: u64,
    /// Memory that neither firmware nor QK has used holds zeros, as a new virtual machine's does.
    pub memory_is_zero: bool,
    /// The node's cores share fewer real ones, so one that waits should halt rather than spin.
    pub crowded: bool,
}

/// What a panic's line on the console starts with. A local node then resets, and a real one halts.
pub const PANIC_PREFIX: &str = "QK panic: ";

/// The least memory that a node boots with.
pub const MIN_MEMORY: u64 = 64 << 20;

/// The most cores that a node can have: SMARTMAP has a slot for a rank on each.
pub const MAX_CORES: u32 = 255;
