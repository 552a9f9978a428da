//! The allocator that the program would have had without this library: glibc's, or one that it links.

use super::NATURAL_ALIGNMENT;
use crate::symbols::{self, c_name};
use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// Its functions.
        pub struct Underlying {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Underlying {
            fn find() -> Option<Self> {
                // SAFETY: each field has the type of the C function that it is named for.
                Some(unsafe { Self { $($name: symbols::function(symbols::next(c_name!($name))?),)* } })
            }
        }
    };
}

functions! {
    malloc(usize) -> *mut u8;
    calloc(usize, usize) -> *mut u8;
    realloc(*mut u8, usize) -> *mut u8;
    posix_memalign(*mut *mut u8, usize, usize) -> c_int;
    memalign(usize, usize) -> *mut u8;
    aligned_alloc(usize, usize) -> *mut u8;
    valloc(usize) -> *mut u8;
    pvalloc(usize) -> *mut u8;
    malloc_usable_size(*mut u8) -> usize;
    free(*mut u8);
}

impl Underlying {
    /// Whether it is glibc's, and so not one that the program chose.
    pub fn is_glibc(&self) -> bool {
        let library = |name| symbols::next(name).and_then(symbols::library_of);
        library(c"malloc") == library(c"gnu_get_libc_version")
    }
}

static UNDERLYING: OnceLock<Underlying> = OnceLock::new();

/// The allocator. It is `None` only to an old glibc's `dlsym`, which allocates while we look, and can do without.
/// That is over before there is a second thread, because making one allocates.
#[inline]
pub fn underlying() -> Option<&'static Underlying> {
    #[cold]
    fn find() -> Option<&'static Underlying> {
        static LOOKING: AtomicBool = AtomicBool::new(false);
        let found = (!LOOKING.swap(true, Ordering::Relaxed)).then(Underlying::find)??;
        Some(UNDERLYING.get_or_init(|| found))
    }
    UNDERLYING.get().or_else(find)
}

/// This library's own data never goes in the arena, whose lock may be held, and does not count towards `-heap`.
struct Private;

#[global_allocator]
static PRIVATE: Private = Private;

// SAFETY: blocks have the size and alignment asked for, and go back to the allocator that they came from.
unsafe impl GlobalAlloc for Private {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut block = std::ptr::null_mut();
        // SAFETY: any size will do, and the alignment is a power of two that is larger than a pointer.
        unsafe {
            match underlying() {
                Some(next) if layout.align() <= NATURAL_ALIGNMENT => block = (next.malloc)(layout.size()),
                Some(next) => _ = (next.posix_memalign)(&mut block, layout.align(), layout.size()),
                None => {}
            }
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        if let Some(next) = underlying() {
            // SAFETY: the block came from `alloc`.
            unsafe { (next.free)(block) };
        }
    }
}
