//! The MPI functions that this library replaces.
//!
//! Each has both its names. Open MPI's Fortran bindings call only the `PMPI_` one, and so do profiling tools. A tool
//! that this library would hide, because it is later in the search order, is handed the `MPI_` call first.

use super::abi::Handle;
use super::buffer::{Argument, Counts};
use super::communicator::Communicator;
use super::reductions::Operands;
use super::{Failure, Outcome, Session, finalize, matched, output};
use crate::symbols::{self, Symbol, c_name};
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

/// A rank that never has to wait still lets MPI move its other messages, once in this many calls.
const CALLS_BETWEEN_PROGRESS: u64 = 256;

/// What a call returns in a process that has no MPI at all. It is `MPI_ERR_OTHER` or near it.
const NO_MPI: c_int = 15;

/// The definitions of one function that ours hide.
struct Hidden<F> {
    /// The `MPI_` one, if that is not just the MPI library's other name for `real`.
    tool: Option<F>,
    /// The `PMPI_` one.
    real: Option<F>,
}

impl<F: Copy> Hidden<F> {
    /// # Safety
    /// `F` is the type of the functions with these names.
    #[cold]
    unsafe fn find(name: &CStr, profiling_name: &CStr) -> Self {
        let (first, real) = (symbols::hidden(name), symbols::hidden(profiling_name));
        let library = |symbol: Option<Symbol>| symbol.and_then(symbols::library_of);
        let tool = first.filter(|_| library(first) != library(real));
        // SAFETY: the caller's promise.
        let [tool, real] = [tool, real].map(|symbol| symbol.map(|symbol| unsafe { symbols::function(symbol) }));
        Self { tool, real }
    }
}

/// Defines both names of a function. `body` is given a closure that makes the call to MPI itself.
macro_rules! replace {
    ($name:ident, $profiling_name:ident, ($($argument:ident: $type:ty),*), $body:expr) => {
        const _: () = {
            type Function = unsafe extern "C" fn($($type),*) -> c_int;

            #[inline]
            fn hidden() -> &'static Hidden<Function> {
                static HIDDEN: OnceLock<Hidden<Function>> = OnceLock::new();
                // SAFETY: that is the type that the standard gives both.
                HIDDEN.get_or_init(|| unsafe { Hidden::find(c_name!($name), c_name!($profiling_name)) })
            }

            // It has the call's name for the sake of backtraces, in which the two functions below leave no frame.
            const REPLACEMENT: Function = {
                #[expect(non_snake_case)]
                unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
                    // SAFETY: the arguments are the program's, which keeps MPI's contract.
                    unsafe { $body(|| hidden().real.map_or(NO_MPI, |real| real($($argument),*))) }
                }
                $name
            };

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
                // SAFETY: as above.
                unsafe { hidden().tool.unwrap_or(REPLACEMENT)($($argument),*) }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $profiling_name($($argument: $type),*) -> c_int {
                // SAFETY: as above.
                unsafe { REPLACEMENT($($argument),*) }
            }
        };
    };
}

fn start(init: impl FnOnce() -> c_int) -> c_int {
    output::write_by_lines();
    match symbols::hidden(c"PMPI_Init") {
        Some(symbol) => Session::start(symbol, init),
        None => init(),
    }
}

replace!(MPI_Init, PMPI_Init, (count: *mut c_int, words: *mut c_void), start);
replace!(
    MPI_Init_thread, PMPI_Init_thread,
    (count: *mut c_int, words: *mut c_void, required: c_int, provided: *mut c_int), start
);

replace!(MPI_Finalize, PMPI_Finalize, (), finalize::finalize);

/// yod kills the ranks as soon as it hears of an abort, so the reason that was just printed must go out first.
fn abort(theirs: impl FnOnce() -> c_int) -> c_int {
    output::flush();
    theirs()
}

replace!(MPI_Abort, PMPI_Abort, (handle: Handle, code: c_int), abort);

replace!(
    MPI_Mrecv, PMPI_Mrecv, (buffer: *mut u8, count: c_int, datatype: Handle, message: *mut Handle, status: *mut u8),
    |theirs| matched::receive((buffer, count, datatype), message, status).unwrap_or_else(theirs)
);
replace!(
    MPI_Imrecv, PMPI_Imrecv,
    (buffer: *mut u8, count: c_int, datatype: Handle, message: *mut Handle, request: *mut Handle),
    |theirs| matched::start_receiving((buffer, count, datatype), message, request).unwrap_or_else(theirs)
);

/// Does a collective with `ours`, or if that declines, with `theirs`.
#[inline]
unsafe fn collective(
    handle: Handle,
    ours: impl FnOnce(&mut Communicator, &Session) -> Outcome,
    theirs: impl FnOnce() -> c_int,
) -> c_int {
    let Some(session) = Session::get() else { return theirs() };
    let mpi = &session.mpi;
    // SAFETY: the caller is in a collective call on that communicator.
    let raise = |code| unsafe {
        (mpi.Comm_call_errhandler)(handle, code);
        code
    };
    // SAFETY: as above.
    match unsafe { session.registry.find(session, handle) }.and_then(|communicator| ours(communicator, session)) {
        Ok(()) => {
            if session.counts.fast_calls.add(1).is_multiple_of(CALLS_BETWEEN_PROGRESS) {
                session.progress();
            }
            0
        }
        Err(Failure::Declined) => {
            session.counts.passed_calls.add(1);
            theirs()
        }
        Err(Failure::Mpi(code)) => code,
        Err(Failure::Truncated) => raise(mpi.abi.truncate_error()),
        Err(Failure::NoCopy) => raise(mpi.abi.memory_error()),
    }
}

/// Replaces a collective, whose last argument is the communicator, with a method of [`Communicator`].
macro_rules! collective {
    ($name:ident, $profiling_name:ident, ($($argument:ident: $type:ty),*) => $method:ident($($value:expr),*)) => {
        replace!($name, $profiling_name, ($($argument: $type,)* handle: Handle), |theirs| {
            collective(handle, |communicator, session| communicator.$method(session, $($value),*), theirs)
        });
    };
}

/// Replaces a collective that has counts. A rank that calls its large-count form of MPI 4 must meet those that do not.
macro_rules! counted {
    ($name:ident, $profiling_name:ident, $wide_name:ident, $wide_profiling_name:ident, $($rest:tt)*) => {
        const _: () = {
            type Count = c_int;
            collective!($name, $profiling_name, $($rest)*);
        };
        const _: () = {
            type Count = i64;
            collective!($wide_name, $wide_profiling_name, $($rest)*);
        };
    };
}

fn wide(count: impl Into<i64>) -> i64 {
    count.into()
}

collective!(MPI_Barrier, PMPI_Barrier, () => barrier());
counted!(
    MPI_Bcast, PMPI_Bcast, MPI_Bcast_c, PMPI_Bcast_c,
    (buffer: *mut u8, count: Count, datatype: Handle, root: c_int)
    => broadcast(Argument::equal(buffer, count, datatype), root)
);
counted!(
    MPI_Reduce, PMPI_Reduce, MPI_Reduce_c, PMPI_Reduce_c,
    (send: *mut u8, receive: *mut u8, count: Count, datatype: Handle, operation: Handle, root: c_int)
    => reduce(Operands { send, receive, datatype, operation }, wide(count), root)
);
counted!(
    MPI_Allreduce, PMPI_Allreduce, MPI_Allreduce_c, PMPI_Allreduce_c,
    (send: *mut u8, receive: *mut u8, count: Count, datatype: Handle, operation: Handle)
    => all_reduce(Operands { send, receive, datatype, operation }, wide(count))
);
counted!(
    MPI_Reduce_scatter, PMPI_Reduce_scatter, MPI_Reduce_scatter_c, PMPI_Reduce_scatter_c,
    (send: *mut u8, receive: *mut u8, counts: *const Count, datatype: Handle, operation: Handle)
    => reduce_scatter(Operands { send, receive, datatype, operation }, Counts::Listed(counts.into()))
);
counted!(
    MPI_Reduce_scatter_block, PMPI_Reduce_scatter_block, MPI_Reduce_scatter_block_c, PMPI_Reduce_scatter_block_c,
    (send: *mut u8, receive: *mut u8, count: Count, datatype: Handle, operation: Handle)
    => reduce_scatter(Operands { send, receive, datatype, operation }, Counts::Equal(wide(count)))
);
counted!(
    MPI_Allgather, PMPI_Allgather, MPI_Allgather_c, PMPI_Allgather_c,
    (send: *mut u8, sent: Count, sent_type: Handle, receive: *mut u8, received: Count, received_type: Handle)
    => all_gather(Argument::equal(send, sent, sent_type), Argument::equal(receive, received, received_type))
);
counted!(
    MPI_Allgatherv, PMPI_Allgatherv, MPI_Allgatherv_c, PMPI_Allgatherv_c,
    (send: *mut u8, sent: Count, sent_type: Handle,
     receive: *mut u8, received: *const Count, to: *const Count, received_type: Handle)
    => all_gather(Argument::equal(send, sent, sent_type), Argument::listed(receive, received, to, received_type))
);
counted!(
    MPI_Alltoall, PMPI_Alltoall, MPI_Alltoall_c, PMPI_Alltoall_c,
    (send: *mut u8, sent: Count, sent_type: Handle, receive: *mut u8, received: Count, received_type: Handle)
    => all_to_all(Argument::equal(send, sent, sent_type), Argument::equal(receive, received, received_type))
);
counted!(
    MPI_Alltoallv, PMPI_Alltoallv, MPI_Alltoallv_c, PMPI_Alltoallv_c,
    (send: *mut u8, sent: *const Count, from: *const Count, sent_type: Handle,
     receive: *mut u8, received: *const Count, to: *const Count, received_type: Handle)
    => all_to_all(Argument::listed(send, sent, from, sent_type), Argument::listed(receive, received, to, received_type))
);
