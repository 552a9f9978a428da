//! `/proc/cpuinfo`, from what the processor says of itself.

use super::topology::Shared;
use crate::{Task, errno::Errno};
use alloc::{format, string::String, vec::Vec};
use raw_cpuid::{CpuId, CpuIdResult, cpuid};

/// Bits of one register of a `CPUID` leaf, with Linux's names for them.
struct Features {
    leaf: u32,
    register: fn(CpuIdResult) -> u32,
    bits: &'static [(u32, &'static str)],
}

/// The features that programs look for. See Intel's manual, volume 2A, `CPUID`.
#[rustfmt::skip]
const FEATURES: [Features; 5] = [
    Features { leaf: 1, register: |leaf| leaf.edx, bits: &[
        (0, "fpu"), (4, "tsc"), (8, "cx8"), (15, "cmov"), (19, "clflush"), (23, "mmx"), (24, "fxsr"), (25, "sse"),
        (26, "sse2"),
    ] },
    Features { leaf: 1, register: |leaf| leaf.ecx, bits: &[
        (0, "pni"), (1, "pclmulqdq"), (9, "ssse3"), (12, "fma"), (13, "cx16"), (19, "sse4_1"), (20, "sse4_2"),
        (22, "movbe"), (23, "popcnt"), (25, "aes"), (26, "xsave"), (28, "avx"), (29, "f16c"), (30, "rdrand"),
        (31, "hypervisor"),
    ] },
    Features { leaf: 7, register: |leaf| leaf.ebx, bits: &[
        (3, "bmi1"), (5, "avx2"), (8, "bmi2"), (9, "erms"), (16, "avx512f"), (17, "avx512dq"), (19, "adx"),
        (28, "avx512cd"), (29, "sha_ni"), (30, "avx512bw"), (31, "avx512vl"),
    ] },
    Features { leaf: EXTENDED + 1, register: |leaf| leaf.edx, bits: &[(11, "syscall"), (20, "nx"), (27, "rdtscp"), (29, "lm")] },
    Features { leaf: EXTENDED + 1, register: |leaf| leaf.ecx, bits: &[(0, "lahf_lm"), (5, "abm"), (6, "sse4a"), (16, "fma4")] },
];

/// The first of the extended leaves. Like leaf 0, it gives the last of its range.
const EXTENDED: u32 = 0x8000_0000;

fn flags() -> String {
    let mut names = Vec::new();
    for features in FEATURES.iter().filter(|features| features.leaf <= cpuid!(features.leaf & EXTENDED).eax) {
        let register = (features.register)(cpuid!(features.leaf));
        names.extend(features.bits.iter().filter(|(bit, _)| register >> bit & 1 != 0).map(|(_, name)| *name));
    }
    names.join(" ")
}

/// `/proc/cpuinfo`.
pub fn cpuinfo(task: &Task, _: u32) -> Result<Vec<u8>, Errno> {
    let (node, processor) = (task.platform().node(), CpuId::new());
    let (vendor, brand) = (processor.get_vendor_info(), processor.get_processor_brand_string());
    let version = processor.get_feature_info().map(|info| (info.family_id(), info.model_id(), info.stepping_id()));
    let (family, model, stepping) = version.unwrap_or_default();
    let identity = format!(
        "vendor_id\t: {}\ncpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: {}\nstepping\t: {stepping}\n\
         cpu MHz\t\t: {}.{:03}",
        vendor.as_ref().map_or("unknown", |vendor| vendor.as_str()),
        brand.as_ref().map_or("unknown", |brand| brand.as_str()),
        node.tsc_hz / 1_000_000,
        node.tsc_hz / 1000 % 1000,
    );
    let flags = flags();
    let describe = |core| {
        let (package, id) = (Shared::Package.of(task, core), Shared::Core.of(task, core));
        let mut siblings = Vec::from_iter(Shared::Package.cores(task, package).map(|core| Shared::Core.of(task, core)));
        let threads = siblings.len();
        siblings.dedup();
        format!(
            "processor\t: {core}\n{identity}\nphysical id\t: {package}\nsiblings\t: {threads}\ncore id\t\t: {id}\n\
             cpu cores\t: {}\nflags\t\t: {flags}\n\n",
            siblings.len(),
        )
    };
    Ok((0..node.cores).map(describe).collect::<String>().into())
}
