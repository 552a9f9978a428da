//! Persistent sends of a datatype that is contiguous but starts at an offset, such as a face of a subarray. Over
//! libfabric, Open MPI 4.1.4 sends from the buffer's start instead. Its windows and all-to-alls use such sends too, so
//! the cure goes where they all pass: into its table of point-to-point functions.

use super::abi::Handle;
use super::library::{Library, output};
use super::{Outcome, Session, check, int};
use std::ffi::c_int;
use std::sync::OnceLock;

/// `pml_isend_init`: buffer, count, datatype, destination, tag, mode, communicator and request.
type SendInit = unsafe extern "C" fn(*mut u8, usize, Handle, c_int, c_int, c_int, Handle, *mut Handle) -> c_int;

/// Its place in `mca_pml`, throughout Open MPI 4.
const SEND_INIT: usize = 9;

/// `MPI_MAX_LIBRARY_VERSION_STRING`, in Open MPI.
const MAX_VERSION: usize = 256;

static ORIGINAL: OnceLock<SendInit> = OnceLock::new();

/// Puts our function in front of Open MPI's, if it is version 4.
///
/// # Safety
/// `mpi` is Open MPI, and the caller is in its one `MPI_Init`.
pub unsafe fn mend(mpi: &Library) {
    let mut version = [0; MAX_VERSION];
    // SAFETY: the text fits, and that version's table has a function of this type there, which nobody is calling.
    unsafe {
        (mpi.Get_library_version)(version.as_mut_ptr(), &mut 0);
        if let Some(table) = mpi.scope.get(c"mca_pml").filter(|_| version.starts_with(b"Open MPI v4.")) {
            let entry = table.cast::<SendInit>().add(SEND_INIT);
            ORIGINAL.get_or_init(|| entry.read());
            entry.write(send_init);
        }
    }
}

unsafe extern "C" fn send_init(
    buffer: *mut u8,
    count: usize,
    datatype: Handle,
    to: c_int,
    tag: c_int,
    mode: c_int,
    communicator: Handle,
    request: *mut Handle,
) -> c_int {
    let original = ORIGINAL.wait();
    // SAFETY: the arguments are Open MPI's, or describe the same bytes. The request keeps its datatype alive.
    unsafe {
        if let Some(Session { mpi, .. }) = Session::get()
            && let Ok(Some((offset, mut shifted))) = without_offset(mpi, count, datatype)
        {
            let code = original(buffer.wrapping_offset(offset), 1, shifted, to, tag, mode, communicator, request);
            (mpi.Type_free)(&mut shifted);
            return code;
        }
        original(buffer, count, datatype, to, tag, mode, communicator, request)
    }
}

/// Where the elements start, and a new datatype for all of them from there. `None` if the fault cannot strike.
unsafe fn without_offset(mpi: &Library, count: usize, datatype: Handle) -> Outcome<Option<(isize, Handle)>> {
    let (mut offset, mut span) = (0, 0);
    // SAFETY: the caller passes a datatype.
    unsafe {
        check((mpi.Type_get_true_extent)(datatype, &mut offset, &mut span))?;
        if offset == 0 || output(|size| (mpi.Type_size_x)(datatype, size))? != span as i64 {
            return Ok(None);
        }
        let count = int(count)?;
        let mut shifted = output(|shifted| (mpi.Type_create_hindexed)(1, &count, &-offset, datatype, shifted))?;
        check((mpi.Type_commit)(&mut shifted))?;
        Ok(Some((offset, shifted)))
    }
}
