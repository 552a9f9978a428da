//! What differs between the two families of MPI: Open MPI 4 and 5, and MPICH with those that keep its ABI.

use crate::symbols::Scope;
use crate::team::{Element, Operation};
use std::ffi::{CStr, c_int};

/// A communicator, group, datatype or operation: a pointer in Open MPI, and an `int` in MPICH. Either is passed in one
/// register or stack word, and on x86-64 either can be written to the start of a zeroed one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    /// A place for it in a table of `1 << bits`.
    #[inline]
    pub fn hash(self, bits: u32) -> usize {
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - bits)
    }
}

/// A predefined handle: the variable whose address it is in Open MPI, and its value in MPICH.
#[derive(Clone, Copy)]
pub struct Predefined(&'static CStr, u32);

/// A family of MPI.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    OpenMpi,
    Mpich,
}

pub const COMM_WORLD: Predefined = Predefined(c"ompi_mpi_comm_world", 0x4400_0000);
pub const COMM_SELF: Predefined = Predefined(c"ompi_mpi_comm_self", 0x4400_0001);
pub const COMM_NULL: Predefined = Predefined(c"ompi_mpi_comm_null", 0x0400_0000);
pub const DATATYPE_NULL: Predefined = Predefined(c"ompi_mpi_datatype_null", 0x0c00_0000);
pub const BYTE: Predefined = Predefined(c"ompi_mpi_byte", 0x4c00_010d);

/// `MPI_UNDEFINED`, in both families.
pub const UNDEFINED: c_int = -32766;

/// What `MPI_Type_get_envelope` says of a datatype that is predefined, a duplicate, or a row of another.
pub struct Combiners {
    pub named: c_int,
    pub duplicate: c_int,
    pub contiguous: c_int,
    /// Those of Fortran 90's real, complex and integer kinds.
    pub fortran_90: [c_int; 3],
}

impl Abi {
    /// The family of the MPI library at `path`, by a name that only that family exports.
    pub fn recognise(path: &CStr, scope: Scope) -> Option<Self> {
        let has = |name| scope.get(name).and_then(crate::symbols::library_of).is_some_and(|found| *found == *path);
        if path.to_string_lossy().contains("libmpi_abi") {
            // Both families can also be built for the standard ABI of MPI 5, which is neither's.
            None
        } else if has(COMM_WORLD.0) {
            Some(Self::OpenMpi)
        } else {
            has(c"MPIR_Dup_fn").then_some(Self::Mpich)
        }
    }

    /// The handle, if this MPI has it.
    pub fn handle(self, Predefined(name, value): Predefined, scope: Scope) -> Option<Handle> {
        match self {
            // A program that is not position independent has its own copy of the variable, and that is the one.
            Self::OpenMpi => Scope::GLOBAL.get(name).or_else(|| scope.get(name)).map(|at| Handle(at.addr().get())),
            Self::Mpich => Some(Handle(value as usize)),
        }
    }

    /// A handle as a caller passed it, without whatever lay in its register above an `int`.
    #[inline]
    pub fn clean(self, handle: Handle) -> Handle {
        if self == Self::Mpich { Handle(handle.0 as u32 as usize) } else { handle }
    }

    /// `MPI_IN_PLACE`.
    #[inline]
    pub fn in_place(self) -> *mut u8 {
        (if self == Self::Mpich { usize::MAX } else { 1 }) as *mut u8
    }

    /// `MPI_STATUS_IGNORE`.
    pub fn status_ignore(self) -> *mut u8 {
        usize::from(self == Self::Mpich) as *mut u8
    }

    /// `MPI_ERR_TRUNCATE`.
    pub fn truncate_error(self) -> c_int {
        if self == Self::Mpich { 14 } else { 15 }
    }

    /// `MPI_ERR_NO_MEM`.
    pub fn memory_error(self) -> c_int {
        if self == Self::Mpich { 34 } else { 39 }
    }

    /// Its `MPI_COMBINER_` constants.
    pub fn combiners(self) -> Combiners {
        let named = c_int::from(self == Self::Mpich);
        Combiners {
            named,
            duplicate: named + 1,
            contiguous: named + 2,
            fortran_90: [named + 14, named + 15, named + 16],
        }
    }
}

/// The operations that have kernels, the most used first.
pub const OPERATIONS: [(Predefined, Operation); 10] = [
    (Predefined(c"ompi_mpi_op_sum", 0x5800_0003), Operation::Sum),
    (Predefined(c"ompi_mpi_op_max", 0x5800_0001), Operation::Max),
    (Predefined(c"ompi_mpi_op_min", 0x5800_0002), Operation::Min),
    (Predefined(c"ompi_mpi_op_prod", 0x5800_0004), Operation::Product),
    (Predefined(c"ompi_mpi_op_land", 0x5800_0005), Operation::And),
    (Predefined(c"ompi_mpi_op_band", 0x5800_0006), Operation::BitAnd),
    (Predefined(c"ompi_mpi_op_lor", 0x5800_0007), Operation::Or),
    (Predefined(c"ompi_mpi_op_bor", 0x5800_0008), Operation::BitOr),
    (Predefined(c"ompi_mpi_op_lxor", 0x5800_0009), Operation::Xor),
    (Predefined(c"ompi_mpi_op_bxor", 0x5800_000a), Operation::BitXor),
];

/// The datatypes that need no questions to MPI, and what they are to a reduction. None has gaps.
pub const DATATYPES: &[(Predefined, Option<Element>)] = {
    const SIGNED: Option<Element> = Some(Element::Signed);
    const UNSIGNED: Option<Element> = Some(Element::Unsigned);
    const REAL: Option<Element> = Some(Element::Real);
    const COMPLEX: Option<Element> = Some(Element::Complex);
    const TRUTH: Option<Element> = Some(Element::Truth);
    &[
        (Predefined(c"ompi_mpi_double", 0x4c00_080b), REAL),
        (Predefined(c"ompi_mpi_float", 0x4c00_040a), REAL),
        (Predefined(c"ompi_mpi_int", 0x4c00_0405), SIGNED),
        (Predefined(c"ompi_mpi_long", 0x4c00_0807), SIGNED),
        (Predefined(c"ompi_mpi_long_long_int", 0x4c00_0809), SIGNED),
        (Predefined(c"ompi_mpi_short", 0x4c00_0203), SIGNED),
        (Predefined(c"ompi_mpi_signed_char", 0x4c00_0118), SIGNED),
        (Predefined(c"ompi_mpi_unsigned", 0x4c00_0406), UNSIGNED),
        (Predefined(c"ompi_mpi_unsigned_long", 0x4c00_0808), UNSIGNED),
        (Predefined(c"ompi_mpi_unsigned_long_long", 0x4c00_0819), UNSIGNED),
        (Predefined(c"ompi_mpi_unsigned_short", 0x4c00_0204), UNSIGNED),
        (Predefined(c"ompi_mpi_unsigned_char", 0x4c00_0102), UNSIGNED),
        (Predefined(c"ompi_mpi_int8_t", 0x4c00_0137), SIGNED),
        (Predefined(c"ompi_mpi_int16_t", 0x4c00_0238), SIGNED),
        (Predefined(c"ompi_mpi_int32_t", 0x4c00_0439), SIGNED),
        (Predefined(c"ompi_mpi_int64_t", 0x4c00_083a), SIGNED),
        (Predefined(c"ompi_mpi_uint8_t", 0x4c00_013b), UNSIGNED),
        (Predefined(c"ompi_mpi_uint16_t", 0x4c00_023c), UNSIGNED),
        (Predefined(c"ompi_mpi_uint32_t", 0x4c00_043d), UNSIGNED),
        (Predefined(c"ompi_mpi_uint64_t", 0x4c00_083e), UNSIGNED),
        (Predefined(c"ompi_mpi_aint", 0x4c00_0843), SIGNED),
        (Predefined(c"ompi_mpi_offset", 0x4c00_0844), SIGNED),
        (Predefined(c"ompi_mpi_count", 0x4c00_0845), SIGNED),
        (Predefined(c"ompi_mpi_c_bool", 0x4c00_013f), TRUTH),
        (Predefined(c"ompi_mpi_cxx_bool", 0x4c00_0133), TRUTH),
        (Predefined(c"ompi_mpi_c_float_complex", 0x4c00_0840), COMPLEX),
        (Predefined(c"ompi_mpi_c_double_complex", 0x4c00_1041), COMPLEX),
        (Predefined(c"ompi_mpi_cxx_cplex", 0x4c00_0834), COMPLEX),
        (Predefined(c"ompi_mpi_cxx_dblcplex", 0x4c00_1035), COMPLEX),
        (Predefined(c"ompi_mpi_dblprec", 0x4c00_081f), REAL),
        (Predefined(c"ompi_mpi_real", 0x4c00_041c), REAL),
        (Predefined(c"ompi_mpi_real4", 0x4c00_0427), REAL),
        (Predefined(c"ompi_mpi_real8", 0x4c00_0829), REAL),
        (Predefined(c"ompi_mpi_integer", 0x4c00_041b), SIGNED),
        (Predefined(c"ompi_mpi_integer1", 0x4c00_012d), SIGNED),
        (Predefined(c"ompi_mpi_integer2", 0x4c00_022f), SIGNED),
        (Predefined(c"ompi_mpi_integer4", 0x4c00_0430), SIGNED),
        (Predefined(c"ompi_mpi_integer8", 0x4c00_0831), SIGNED),
        (Predefined(c"ompi_mpi_logical", 0x4c00_041d), TRUTH),
        (Predefined(c"ompi_mpi_cplex", 0x4c00_081e), COMPLEX),
        (Predefined(c"ompi_mpi_dblcplex", 0x4c00_1022), COMPLEX),
        (Predefined(c"ompi_mpi_complex8", 0x4c00_0828), COMPLEX),
        (Predefined(c"ompi_mpi_complex16", 0x4c00_102a), COMPLEX),
        (BYTE, Some(Element::Bits)),
        (Predefined(c"ompi_mpi_char", 0x4c00_0101), None),
        (Predefined(c"ompi_mpi_character", 0x4c00_011a), None),
        (Predefined(c"ompi_mpi_packed", 0x4c00_010f), None),
    ]
};
