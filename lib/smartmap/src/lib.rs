//! `libsmartmap`, the on-node fast path for MPI, which yod preloads into every rank.
//!
//! The ranks of a node see each other's memory ([`space`]): all of it on QK, and on Linux the large blocks of
//! `malloc` ([`heap`]). On that stand collectives that work on the peers' buffers ([`team`]), the layer that puts them
//! in place of an MPI's ([`mpi`]), and `process_vm_readv` as a plain copy ([`copy`]).
//!
//! The library is also loaded into wrapper scripts and whatever a rank starts. There it only passes calls on,
//! and says where a crash was ([`witness`]).

mod copy;
mod handler_stacks;
mod heap;
mod launcher;
mod mpi;
mod node;
mod segments;
mod space;
mod span;
mod symbols;
mod team;
mod witness;

use std::ffi::c_char;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    launcher::remember();
    witness::start();
    heap::prepare_for_forks();
    let Some(node) = node::Node::open() else { return };
    heap::start(node);
    // A program that loads MPI later, as Python does, gets its shared heap in `MPI_Init`.
    if symbols::next(c"PMPI_Init").is_some() {
        heap::share(node);
    }
}

/// AddressSanitizer refuses to start behind a preloaded library unless it is told that this is meant.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
