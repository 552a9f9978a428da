//! What this library needs to know of MPI's datatypes and operations.

use super::abi::{self, Abi, Handle};
use super::library::{Library, output};
use super::{Failure, Outcome, check};
use crate::team::{Element, Kernel, Operation};
use std::ffi::c_int;

/// A datatype.
#[derive(Debug, Clone, Copy, Default)]
pub struct Datatype {
    pub handle: Handle,
    /// The bytes of data in one element.
    pub size: usize,
    /// The distance from one element to the next.
    pub extent: isize,
    /// Whether elements in memory are just their bytes as MPI sends them: no gaps, no offset, and in order.
    pub dense: bool,
}

/// A predefined datatype, and its kernel for each of [`abi::OPERATIONS`].
#[derive(Clone, Copy, Default)]
struct Known {
    datatype: Datatype,
    kernels: [Option<Kernel>; abi::OPERATIONS.len()],
}

/// The predefined datatypes and operations, which are looked up without calling MPI.
pub struct Catalogue {
    /// A hash table that is never more than half full. An empty place has handle 0.
    known: Box<[Known; 1 << Self::BITS]>,
    operations: [Option<Handle>; abi::OPERATIONS.len()],
}

impl Catalogue {
    const BITS: u32 = 7;

    /// The catalogue of an MPI that has started.
    pub fn new(mpi: &Library) -> Outcome<Self> {
        const { assert!(2 * abi::DATATYPES.len() <= 1 << Self::BITS) };
        let operations = abi::OPERATIONS.map(|(operation, _)| mpi.abi.handle(operation, mpi.scope));
        let mut catalogue = Self { known: Box::new([Known::default(); 1 << Self::BITS]), operations };
        for &(predefined, element) in abi::DATATYPES {
            let Some(handle) = mpi.abi.handle(predefined, mpi.scope) else { continue };
            let size = match mpi.abi {
                // An MPICH built without Fortran refuses questions about its types, but a handle holds the size.
                Abi::Mpich => handle.0 >> 8 & 0xff,
                // SAFETY: the handle is a datatype's.
                Abi::OpenMpi => output(|size| unsafe { (mpi.Type_size_x)(handle, size) })? as usize,
            };
            let kernel =
                |(_, operation): (_, Operation)| element.and_then(|kind: Element| operation.kernel(kind, size));
            let datatype = Datatype { handle, size, extent: size as isize, dense: true };
            catalogue.known[catalogue.place(handle)] = Known { datatype, kernels: abi::OPERATIONS.map(kernel) };
        }
        Ok(catalogue)
    }

    /// Where `handle` is, or would go.
    #[inline]
    fn place(&self, handle: Handle) -> usize {
        let mut place = handle.hash(Self::BITS);
        while ![handle, Handle(0)].contains(&self.known[place].datatype.handle) {
            place = (place + 1) % self.known.len();
        }
        place
    }

    /// The kernel and the element's size for a reduction, unless it is one to leave to MPI.
    #[inline(always)]
    pub fn kernel(&self, mpi: &Library, datatype: Handle, operation: Handle) -> Outcome<(Kernel, usize)> {
        let (known, operation) = (&self.known[self.place(mpi.abi.clean(datatype))], Some(mpi.abi.clean(operation)));
        let kernel =
            self.operations.iter().position(|&known| known == operation).and_then(|index| known.kernels[index]);
        Ok((kernel.ok_or(Failure::Declined)?, known.datatype.size))
    }

    /// The size of a datatype, if it is in the catalogue.
    #[inline]
    pub fn size(&self, mpi: &Library, handle: Handle) -> Option<usize> {
        let known = &self.known[self.place(mpi.abi.clean(handle))].datatype;
        known.dense.then_some(known.size)
    }

    /// Describes a datatype. The null one has size 0.
    ///
    /// # Safety
    /// `handle` is a datatype's, or null.
    #[inline]
    pub unsafe fn describe(&self, mpi: &Library, handle: Handle) -> Outcome<Datatype> {
        let handle = mpi.abi.clean(handle);
        let known = self.known[self.place(handle)].datatype;
        // SAFETY: the caller's promise.
        if known.dense { Ok(known) } else { unsafe { ask_about(mpi, handle) } }
    }
}

#[inline(never)]
unsafe fn ask_about(mpi: &Library, handle: Handle) -> Outcome<Datatype> {
    if handle == mpi.datatype_null || handle == Handle(0) {
        return Ok(Datatype { handle: mpi.datatype_null, size: 0, extent: 0, dense: true });
    }
    let (mut lower_bound, mut extent) = (0, 0);
    // SAFETY: the caller passes a datatype.
    unsafe {
        let size = output(|size| (mpi.Type_size_x)(handle, size))? as usize;
        check((mpi.Type_get_extent)(handle, &mut lower_bound, &mut extent))?;
        let dense = size == 0 || lower_bound == 0 && extent as usize == size && is_in_order(mpi, handle)?;
        Ok(Datatype { handle, size, extent, dense })
    }
}

/// Whether a datatype is only rows and duplicates of a predefined one. Having no gaps is not enough, as a datatype
/// can also permute its elements.
unsafe fn is_in_order(mpi: &Library, handle: Handle) -> Outcome<bool> {
    let combiners = mpi.abi.combiners();
    // SAFETY: the caller passes a datatype, and those two kinds have at most one integer and one datatype.
    unsafe {
        match combiner(mpi, handle)? {
            Some(combiner) if combiner == combiners.named => Ok(true),
            Some(combiner) if combiner == combiners.duplicate || combiner == combiners.contiguous => {
                let mut inner = output(|inner| (mpi.Type_get_contents)(handle, 1, 0, 1, &mut 0, &mut 0, inner))?;
                let in_order = is_in_order(mpi, inner)?;
                if self::combiner(mpi, inner)?.is_none_or(|combiner| is_derived(mpi, combiner)) {
                    check((mpi.Type_free)(&mut inner))?;
                }
                Ok(in_order)
            }
            _ => Ok(false),
        }
    }
}

/// Whether datatypes made this way are the caller's to free. Those of `MPI_Type_create_f90_` count as predefined.
fn is_derived(mpi: &Library, combiner: c_int) -> bool {
    let combiners = mpi.abi.combiners();
    combiner != combiners.named && !combiners.fortran_90.contains(&combiner)
}

/// How a datatype was made, unless that was with the large counts of MPI 4, which the older calls refuse.
unsafe fn combiner(mpi: &Library, handle: Handle) -> Outcome<Option<c_int>> {
    // SAFETY: the caller passes a datatype.
    unsafe {
        let Some(envelope) = mpi.Type_get_envelope_c else {
            return output(|combiner| (mpi.Type_get_envelope)(handle, &mut 0, &mut 0, &mut 0, combiner)).map(Some);
        };
        let mut large_counts = 0;
        let combiner = output(|combiner| envelope(handle, &mut 0, &mut 0, &mut large_counts, &mut 0, combiner))?;
        Ok((large_counts == 0).then_some(combiner))
    }
}
