//! The x87 and vector registers (Intel's manual, volume 1, chapter 13).
//!
//! Ring 0 uses the XMM registers, so every trap saves those in its frame. It leaves all the rest alone, the upper
//! halves too, so they are saved only when another thread's user code is about to run on the core.

use core::arch::asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};
use spin::Once;
use x86_64::registers::control::{Cr4, Cr4Flags};
use x86_64::registers::xcontrol::XCr0;

/// x87, SSE, AVX and AVX-512, which together fit an [`Area`].
const WANTED: u64 = 0b1110_0111;
const X87_AND_SSE: u64 = 0b11;

// Offsets in XSAVE's standard format.
const MXCSR: usize = 24;
const MXCSR_MASK: usize = 28;
const XMM: usize = 160;
const HEADER: usize = 512;
const EXTENDED: usize = 576;

const INITIAL_CONTROL_WORD: u16 = 0x037f;
const INITIAL_MXCSR: u32 = 0x1f80;

/// The sixteen XMM registers.
pub type Xmm = [u8; 256];

/// What this processor has.
pub struct Features {
    /// The components that are on.
    pub components: u64,
    /// The length of their image.
    len: usize,
    /// The bits of MXCSR that may be set.
    mxcsr_mask: u32,
}

static FEATURES: Once<Features> = Once::new();

/// What this processor has.
pub fn features() -> &'static Features {
    FEATURES.wait()
}

/// Turns on the calling core's vector units.
pub fn enable() {
    assert!(__cpuid(1).ecx & 1 << 26 != 0, "the processor lacks XSAVE");
    let components = u64::from(__cpuid_count(0xd, 0).eax) & WANTED;
    let mut area = Area([0; _]);
    // SAFETY: CPUID says that the processor has XSAVE and these components, and the area suits FXSAVE.
    unsafe {
        Cr4::update(|flags| flags.insert(Cr4Flags::OSXSAVE));
        XCr0::write_raw(components);
        core::arch::x86_64::_fxsave64(area.0.as_mut_ptr());
    }
    let len = __cpuid_count(0xd, 0).ebx as usize;
    assert!(len <= size_of::<Area>());
    FEATURES.call_once(|| Features { components, len, mxcsr_mask: u32::from_le_bytes(*area.field(MXCSR_MASK)) });
}

/// An image that XRSTOR accepts.
#[repr(C, align(64))]
pub struct Area([u8; 2688]);

impl Area {
    /// The state that a program starts with.
    pub fn initial() -> Self {
        let mut area = Self([0; _]);
        area.import(&[]);
        area
    }

    /// Stores the calling core's registers here.
    pub fn save(&mut self) {
        // SAFETY: the area is aligned, and `enable` checked that it is long enough.
        unsafe { asm!("xsave64 [{}]", in(reg) self, in("eax") u32::MAX, in("edx") u32::MAX, options(nostack)) }
    }

    /// Loads the calling core's registers from here.
    pub fn restore(&self) {
        // SAFETY: the image is XSAVE's or `import`'s, so it is valid. Kernel code does no floating-point arithmetic,
        // so a rank's control words mean nothing to it.
        unsafe {
            asm!("xrstor64 [{}]", in(reg) self, in("eax") u32::MAX, in("edx") u32::MAX, clobber_abi("C"), options(nostack));
        }
    }

    /// The image for user code to see, with the XMM registers of its trap frame.
    pub fn export(&mut self, xmm: &Xmm) -> &[u8] {
        *self.field(XMM) = *xmm;
        self.0[HEADER] |= X87_AND_SSE as u8;
        &self.0[..features().len]
    }

    /// Takes an image from user code, mending what XRSTOR would refuse. Returns the XMM registers for the trap frame.
    pub fn import(&mut self, image: &[u8]) -> Xmm {
        let features = features();
        let image = &image[..image.len().min(features.len)];
        self.0.fill(0);
        *self.field(0) = INITIAL_CONTROL_WORD.to_le_bytes();
        *self.field(MXCSR) = INITIAL_MXCSR.to_le_bytes();
        self.0[..image.len()].copy_from_slice(image);
        let listed = if image.len() >= EXTENDED { u64::from_le_bytes(*self.field(HEADER)) } else { X87_AND_SSE };
        self.0[HEADER..EXTENDED].fill(0);
        *self.field(HEADER) = (listed & features.components).to_le_bytes();
        *self.field(MXCSR) = (u32::from_le_bytes(*self.field(MXCSR)) & features.mxcsr_mask).to_le_bytes();
        if listed & 0b10 == 0 { [0; _] } else { *self.field(XMM) }
    }

    fn field<const N: usize>(&mut self, offset: usize) -> &mut [u8; N] {
        self.0[offset..].first_chunk_mut().expect("the offsets are constants within the area")
    }
}
