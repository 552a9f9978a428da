//! One PCI function: its registers, its capabilities, and its right to reach memory (PCI 3.0, chapter 6).

use super::{Config, Registers, VENDOR, wait};
use alloc::vec::Vec;
use core::fmt;
use qk_abi::pct::{Extent, Phys};

const DEVICE: u8 = 0x02;
const COMMAND: u8 = 0x04;
const STATUS: u8 = 0x06;
const FIRST_BAR: u8 = 0x10;
const FIRST_CAPABILITY: u8 = 0x34;

const DECODES_MEMORY: u16 = 1 << 1;
const BUS_MASTER: u16 = 1 << 2;
const NO_PIN_INTERRUPT: u16 = 1 << 10;
const HAS_CAPABILITIES: u16 = 1 << 4;

const BARS: u8 = 6;
const BAR_IS_PORTS: u32 = 1;
const BAR_IS_WIDE: u32 = 1 << 2;
const BAR_FLAGS: u64 = 0xf;
/// x86-64 has no physical address from here on.
const ADDRESS_LIMIT: u64 = 1 << 52;

/// Capabilities lie after the header, four bytes apart at least. That bounds a list that runs in a circle.
const HEADER_LEN: u8 = 0x40;
const MAX_CAPABILITIES: usize = 48;

const POWER_MANAGEMENT: u8 = 0x01;
const POWER_CONTROL: u8 = 4;
const POWER_STATE: u16 = 3;
/// How long a function takes to wake from D3, in nanoseconds.
const WAKING: u64 = 10_000_000;

const EXPRESS: u8 = 0x10;
const LINK_CONTROL: u8 = 0x10;
const LINK_SLEEP_STATES: u16 = 3;

/// A function, and the way to it.
#[derive(Clone)]
pub struct Function {
    pub(super) config: Config,
    /// From the root down.
    bridges: Vec<Config>,
}

impl Function {
    /// Takes it from the firmware, whose network boot may have left it writing to memory.
    pub(super) fn new(config: Config, bridges: Vec<Config>) -> Function {
        config.change(COMMAND, BUS_MASTER, NO_PIN_INTERRUPT);
        Function { config, bridges }
    }

    /// Its vendor's id and its own.
    pub fn id(&self) -> (u16, u16) {
        (self.config.read(VENDOR), self.config.read(DEVICE))
    }

    /// Reads `offset` bytes into the capability at `capability`.
    pub fn read(&self, capability: u8, offset: u8) -> u32 {
        capability.checked_add(offset).map_or(u32::MAX, |register| self.config.read(register))
    }

    /// Where its capabilities of the kind `id` are.
    pub fn capabilities(&self, id: u8) -> impl Iterator<Item = u8> + use<> {
        capabilities(self.config, id)
    }

    /// Powers it up, and makes its registers answer.
    pub fn wake(&self) {
        let config = self.config;
        if let Some(control) = register_of(config, POWER_MANAGEMENT, POWER_CONTROL)
            && config.read::<u16>(control) & POWER_STATE != 0
        {
            // It may forget where its registers are.
            let bars: Vec<(u8, u32)> = (0..BARS).map(bar_register).map(|bar| (bar, config.read(bar))).collect();
            config.change(control, POWER_STATE, 0);
            wait(WAKING, || false);
            bars.into_iter().for_each(|(bar, address)| config.write(bar, address));
        }
        // A link that sleeps adds microseconds to a frame, and Intel's 82574 may hang on one. The far end goes first.
        for end in [Some(&config), self.bridges.last()].into_iter().flatten() {
            register_of(*end, EXPRESS, LINK_CONTROL).inspect(|&control| end.change(control, LINK_SLEEP_STATES, 0));
        }
        self.bridges.iter().for_each(|bridge| bridge.change(COMMAND, 0, DECODES_MEMORY | BUS_MASTER));
        config.change(COMMAND, 0, DECODES_MEMORY | NO_PIN_INTERRUPT);
    }

    /// Says whether it may reach memory, and so also whether it may interrupt.
    pub fn let_reach_memory(&self, allowed: bool) {
        self.config.change(COMMAND, BUS_MASTER, if allowed { BUS_MASTER } else { 0 });
        // The answer to a read comes after all that the function has written.
        self.config.read::<u16>(COMMAND);
    }

    /// Maps the `len` bytes at `offset` of base address register `index`, if the firmware has given them an address.
    pub fn map(&self, index: u8, offset: u32, len: u32) -> Option<Registers> {
        let bar = self.bar(index)?;
        let part = Extent { start: Phys(bar.start.0.checked_add(offset.into())?), len: len.into() };
        // SAFETY: the firmware has set this range aside for the function, and only its driver gets the registers.
        (len > 0 && bar.contains(part) && bar.end().0 <= ADDRESS_LIMIT).then(|| unsafe { Registers::map(part) })
    }

    /// Section 6.2.5.1.
    fn bar(&self, index: u8) -> Option<Extent> {
        let config = self.config;
        let flags: u32 = config.read(bar_register(Some(index).filter(|&index| index < BARS)?));
        let halves = if flags & BAR_IS_WIDE == 0 { 1 } else { 2 };
        if flags & BAR_IS_PORTS != 0 || index + halves > BARS {
            return None;
        }
        let command: u16 = config.read(COMMAND);
        config.write(COMMAND, command & !DECODES_MEMORY);
        let (mut address, mut writable) = (0, 0);
        for register in (index..index + halves).rev().map(bar_register) {
            let half: u32 = config.read(register);
            config.write(register, u32::MAX);
            writable = writable << u32::BITS | u64::from(config.read::<u32>(register));
            address = address << u32::BITS | u64::from(half);
            config.write(register, half);
        }
        config.write(COMMAND, command);
        let len = 1u64.checked_shl((writable & !BAR_FLAGS).trailing_zeros())?;
        Some(Extent { start: Phys(address & !BAR_FLAGS), len }).filter(|bar| bar.start.0 != 0)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}

fn bar_register(index: u8) -> u8 {
    FIRST_BAR + 4 * index
}

fn capabilities(config: Config, id: u8) -> impl Iterator<Item = u8> {
    let follow = move |pointer| Some(config.read::<u8>(pointer) & !3).filter(|&at| at >= HEADER_LEN);
    let first = follow(FIRST_CAPABILITY).filter(|_| config.read::<u16>(STATUS) & HAS_CAPABILITIES != 0);
    let all = core::iter::successors(first, move |at| follow(at + 1)).take(MAX_CAPABILITIES);
    all.filter(move |&at| config.read::<u8>(at) == id)
}

/// Where the register at `offset` of the capability `id` is.
fn register_of(config: Config, id: u8, offset: u8) -> Option<u8> {
    capabilities(config, id).next()?.checked_add(offset)
}
