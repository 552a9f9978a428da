//! `MPI_Mrecv` and `MPI_Imrecv` into a datatype with gaps. Over libfabric, Open MPI receives such a message into a
//! buffer of its own and never unpacks it. It would not under `mpirun`, as it is yod that chooses libfabric.

use super::abi::Handle;
use super::library::{Library, output};
use super::{Failure, Outcome, Session, check, int};
use std::ffi::c_int;

/// The program's buffer, count and datatype.
pub type Elements = (*mut u8, c_int, Handle);

/// `MPI_Mrecv`, or `None` to leave it to MPI.
pub unsafe fn receive(elements: Elements, message: *mut Handle, status: *mut u8) -> Option<c_int> {
    // SAFETY: the arguments are the program's, and the bytes are a buffer of that length.
    unsafe { staged(elements, |mpi, bytes, len| check((mpi.Mrecv)(bytes, len, mpi.byte, message, status))) }
}

/// `MPI_Imrecv`, or `None` to leave it to MPI. It waits, but only for a message that has been matched, and which the
/// provider fetches without its sender's help. The program then completes the request as usual.
pub unsafe fn start_receiving(elements: Elements, message: *mut Handle, request: *mut Handle) -> Option<c_int> {
    // SAFETY: as above, and the bytes outlive the transfer.
    unsafe {
        staged(elements, |mpi, bytes, len| {
            check((mpi.Imrecv)(bytes, len, mpi.byte, message, request))?;
            while output(|done| (mpi.Request_get_status)(*request, done, mpi.abi.status_ignore()))? == 0 {}
            Ok(())
        })
    }
}

/// Has `transfer` fill contiguous bytes, and unpacks those.
unsafe fn staged(
    (buffer, count, datatype): Elements,
    transfer: impl FnOnce(&Library, *mut u8, c_int) -> Outcome,
) -> Option<c_int> {
    let session = Session::get().filter(|session| session.is_open_mpi_on_provider)?;
    let mpi = &session.mpi;
    // SAFETY: the datatype is the program's.
    let described = unsafe { session.catalogue.describe(mpi, datatype) }.ok().filter(|described| !described.dense)?;
    let len = int(described.size.checked_mul(usize::try_from(count).ok().filter(|&count| count > 0)?)?).ok()?;
    let mut bytes = vec![0; len as usize];
    let bytes = bytes.as_mut_ptr();
    // SAFETY: the buffer is the program's, and `len` is its packed size. It is packed first, so that what a short
    // message does not reach stays as it was.
    let outcome = unsafe {
        check((mpi.Pack)(buffer, count, datatype, bytes, len, &mut 0, mpi.comm_self))
            .and_then(|()| transfer(mpi, bytes, len))
            .and_then(|()| check((mpi.Unpack)(bytes, len, &mut 0, buffer, count, datatype, mpi.comm_self)))
    };
    Some(if let Err(Failure::Mpi(code)) = outcome { code } else { 0 })
}
