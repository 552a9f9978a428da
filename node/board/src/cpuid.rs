//! What the processor says of itself (`CPUID`, in Intel's manual, volume 2A, and AMD's, volume 3, appendix E).

use qk_abi::boot::Features;

/// The first of the extended leaves. Like leaf 0, it gives the last of its range.
const EXTENDED: u32 = 0x8000_0000;

const EAX: usize = 0;
const EBX: usize = 1;
const ECX: usize = 2;
const EDX: usize = 3;

/// More levels of topology or caches than any processor has.
const MAX_SUBLEAVES: u32 = 16;

/// A processor, as a function from a leaf and a subleaf to `eax`, `ebx`, `ecx` and `edx`.
#[derive(Clone, Copy)]
pub struct Cpuid(pub fn(u32, u32) -> [u32; 4]);

/// How many low bits of their APIC ids may differ between hardware threads that share something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sharing {
    /// A core.
    pub core: u32,
    /// The last level of cache.
    pub cache: u32,
    /// A package.
    pub package: u32,
}

/// The bits that tell `count` things apart.
fn bits_for(count: u32) -> u32 {
    count.next_power_of_two().ilog2()
}

impl Cpuid {
    /// Zeros for a leaf that the processor lacks, where Intel's would answer with another leaf.
    fn leaf(self, leaf: u32, subleaf: u32) -> [u32; 4] {
        if leaf <= self.0(leaf & EXTENDED, 0)[EAX] { self.0(leaf, subleaf) } else { [0; 4] }
    }

    fn has(self, leaf: u32, register: usize, bit: u32) -> bool {
        self.leaf(leaf, 0)[register] >> bit & 1 != 0
    }

    /// Those that it has.
    pub fn features(self) -> Features {
        let bits = [
            (Features::X2APIC, 1, ECX, 21),
            (Features::TSC_DEADLINE, 1, ECX, 24),
            (Features::PCID, 1, ECX, 17),
            (Features::SMEP, 7, EBX, 7),
            (Features::SMAP, 7, EBX, 20),
        ];
        let add = |all: Features, (feature, leaf, register, bit)| all.set(feature, self.has(leaf, register, bit));
        bits.into_iter().fold(Features::NONE, add)
    }

    /// Whether a page may be 1 GB.
    pub fn has_gigabyte_pages(self) -> bool {
        self.has(EXTENDED + 1, EDX, 26)
    }

    /// Whether it has `RDRAND`.
    pub fn has_rdrand(self) -> bool {
        self.has(1, ECX, 30)
    }

    /// Whether it has `RDSEED`.
    pub fn has_rdseed(self) -> bool {
        self.has(7, EBX, 18)
    }

    /// Whether a register shifts the time-stamp counter.
    pub fn has_tsc_adjust(self) -> bool {
        self.has(7, EBX, 1)
    }

    /// Whether the time-stamp counter keeps its rate whatever the core does.
    pub fn has_invariant_tsc(self) -> bool {
        self.has(EXTENDED + 7, EDX, 8)
    }

    /// The time-stamp counter's rate, if the processor knows that of its crystal.
    pub fn exact_tsc_hz(self) -> Option<u64> {
        let [denominator, numerator, crystal, _] = self.leaf(0x15, 0).map(u64::from);
        (crystal * numerator).checked_div(denominator).filter(|&hz| hz > 0)
    }

    /// The rate that it was sold with, which may be some parts in a thousand off.
    pub fn nominal_tsc_hz(self) -> Option<u64> {
        Some(u64::from(self.leaf(0x16, 0)[EAX] & 0xffff) * 1_000_000).filter(|&hz| hz > 0)
    }

    /// Its name.
    pub fn brand(self) -> alloc::string::String {
        let words = (2..=4).flat_map(|leaf| self.leaf(EXTENDED + leaf, 0));
        let name = words.flat_map(u32::to_le_bytes).take_while(|&byte| byte != 0).map(char::from);
        name.collect::<alloc::string::String>().trim().into()
    }

    /// The subleaves of `leaf` before the first that `ends` them.
    fn list(self, leaf: u32, ends: fn([u32; 4]) -> bool) -> impl Iterator<Item = [u32; 4]> {
        (0..MAX_SUBLEAVES).map(move |subleaf| self.leaf(leaf, subleaf)).take_while(move |&entry| !ends(entry))
    }

    /// What its APIC ids mean.
    pub fn sharing(self) -> Sharing {
        let (core, package) = [0x1f, 0xb].into_iter().find_map(|leaf| self.levels(leaf)).unwrap_or(self.older_levels());
        let last_cache = |leaf| self.list(leaf, |cache| cache[EAX] & 0x1f == 0).max_by_key(|cache| cache[EAX] >> 5 & 7);
        let cache = last_cache(4).or(last_cache(EXTENDED + 0x1d)).map(|cache| bits_for((cache[EAX] >> 14 & 0xfff) + 1));
        Sharing { core, cache: cache.unwrap_or(package).min(package).max(core), package }
    }

    /// The bits for a core and for a package, from a leaf of extended topology.
    fn levels(self, leaf: u32) -> Option<(u32, u32)> {
        const THREADS: u32 = 1;
        let levels = || self.list(leaf, |level| level[EBX] == 0 || level[ECX] >> 8 & 0xff == 0);
        let core = levels().find(|level| level[ECX] >> 8 & 0xff == THREADS).map_or(0, |level| level[EAX] & 0x1f);
        Some((core, levels().last()?[EAX] & 0x1f))
    }

    /// The same for AMD's processors before Zen 2, which lack those leaves.
    fn older_levels(self) -> (u32, u32) {
        let threads = (self.leaf(EXTENDED + 0x1e, 0)[EBX] >> 8 & 0xff) + 1;
        let package = match self.leaf(EXTENDED + 8, 0)[ECX] >> 12 & 0xf {
            0 => bits_for(self.leaf(1, 0)[EBX] >> 16 & 0xff),
            bits => bits,
        };
        (bits_for(threads), package)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Like a Xeon of 28 cores whose crystal is not given. It answers a leaf that it lacks with its last.
    const XEON: Cpuid = Cpuid(|leaf, subleaf| match (leaf, subleaf) {
        (0, _) => [0x16, 0, 0, 0],
        (1, _) => [0, 0, 1 << 17 | 1 << 21 | 1 << 24, 0],
        (4, 0) => [0x21 | 1 << 14, 0, 0, 0],
        (4, 1) => [0x63 | 63 << 14, 0, 0, 0],
        (7, 0) => [0, 1 << 7, 0, 0],
        (0xb, 0) => [1, 2, 0x100, 0],
        (0xb, 1) => [6, 56, 0x201, 0],
        (0x15, _) => [2, 200, 0, 0],
        (EXTENDED, _) => [EXTENDED + 8, 0, 0, 0],
        (0x16.., _) => [2500, 3800, 0x164, 0],
        _ => [0; 4],
    });

    /// Like a first EPYC, with a cache for every four cores.
    const EPYC: Cpuid = Cpuid(|leaf, subleaf| match (leaf, subleaf) {
        (0, _) => [0xd, 0, 0, 0],
        (EXTENDED, _) => [EXTENDED + 0x1f, 0, 0, 0],
        (0x8000_0008, _) => [0, 0, 0x603f, 0],
        (0x8000_001d, 0) => [0x63 | 7 << 14, 0, 0, 0],
        (0x8000_001e, _) => [0, 0x100, 0, 0],
        _ => [0; 4],
    });

    #[test]
    fn apic_ids_are_understood_for_both_makers() {
        assert_eq!(XEON.sharing(), Sharing { core: 1, cache: 6, package: 6 });
        assert_eq!(EPYC.sharing(), Sharing { core: 1, cache: 3, package: 6 });
    }

    #[test]
    fn a_rate_is_exact_only_with_the_crystal() {
        assert_eq!((XEON.exact_tsc_hz(), XEON.nominal_tsc_hz()), (None, Some(2_500_000_000)));
        assert_eq!((EPYC.exact_tsc_hz(), EPYC.nominal_tsc_hz()), (None, None));
        let newer = Cpuid(|leaf, _| if leaf == 0 { [0x20; 4] } else { [2, 168, 25_000_000, 0] });
        assert_eq!(newer.exact_tsc_hz(), Some(2_100_000_000));
    }

    #[test]
    fn features_are_found() {
        assert_eq!((XEON.features(), EPYC.features()), (Features::ALL.set(Features::SMAP, false), Features::NONE));
    }
}
