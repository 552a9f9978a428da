//! The program's MPI library, as this one calls it: by its `PMPI_` names, so that no tool sees our own traffic.

use super::abi::{self, Abi, Handle};
use crate::symbols::{self, Scope, Symbol, c_name};
use std::ffi::{c_int, c_void};

/// What MPI calls when a communicator is duplicated: it, the key, our state, the value, the new value, whether to keep it.
pub type CopyAttribute =
    unsafe extern "C" fn(Handle, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;

/// What MPI calls when a communicator is freed: it, the key, the value, our state.
pub type DeleteAttribute = unsafe extern "C" fn(Handle, c_int, *mut c_void, *mut c_void) -> c_int;

macro_rules! library {
    (required { $($name:ident($($argument:ty),*);)* } optional { $($new:ident($($new_argument:ty),*);)* }) => {
        /// Its functions, named as in the standard, and the handles that this library needs.
        #[expect(non_snake_case)]
        pub struct Library {
            pub abi: Abi,
            pub scope: Scope,
            pub world: Handle,
            pub comm_self: Handle,
            pub comm_null: Handle,
            pub datatype_null: Handle,
            pub byte: Handle,
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
            $(pub $new: Option<unsafe extern "C" fn($($new_argument),*) -> c_int>,)*
        }

        impl Library {
            /// The library that holds `init`, its `PMPI_Init`, if its ABI is one that we know.
            pub fn find(init: Symbol) -> Option<Self> {
                let path = symbols::library_of(init)?;
                let scope = Scope::of_library(&path)?;
                let abi = Abi::recognise(&path, scope)?;
                // SAFETY: each field has the type of the C function that it is named for.
                unsafe {
                    Some(Self {
                        abi,
                        scope,
                        world: abi.handle(abi::COMM_WORLD, scope)?,
                        comm_self: abi.handle(abi::COMM_SELF, scope)?,
                        comm_null: abi.handle(abi::COMM_NULL, scope)?,
                        datatype_null: abi.handle(abi::DATATYPE_NULL, scope)?,
                        byte: abi.handle(abi::BYTE, scope)?,
                        $($name: symbols::function(scope.get(c_name!("PMPI_", $name))?),)*
                        $($new: scope.get(c_name!("PMPI_", $new)).map(|found| symbols::function(found)),)*
                    })
                }
            }
        }
    };
}

library! {
    required {
        Allgather(*mut u8, c_int, Handle, *mut u8, c_int, Handle, Handle);
        Allgatherv(*mut u8, c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, Handle);
        Allreduce(*mut u8, *mut u8, c_int, Handle, Handle, Handle);
        Alltoallv(*mut u8, *const c_int, *const c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, Handle);
        Barrier(Handle);
        Bcast(*mut u8, c_int, Handle, c_int, Handle);
        Reduce(*mut u8, *mut u8, c_int, Handle, Handle, c_int, Handle);
        Reduce_scatter(*mut u8, *mut u8, *const c_int, Handle, Handle, Handle);
        Iprobe(c_int, c_int, Handle, *mut c_int, *mut u8);
        Mrecv(*mut u8, c_int, Handle, *mut Handle, *mut u8);
        Imrecv(*mut u8, c_int, Handle, *mut Handle, *mut Handle);
        Request_get_status(Handle, *mut c_int, *mut u8);
        Comm_call_errhandler(Handle, c_int);
        Comm_create_keyval(CopyAttribute, DeleteAttribute, *mut c_int, *mut c_void);
        Comm_dup(Handle, *mut Handle);
        Comm_free(*mut Handle);
        Comm_get_attr(Handle, c_int, *mut *mut c_void, *mut c_int);
        Comm_group(Handle, *mut Handle);
        Comm_rank(Handle, *mut c_int);
        Comm_set_attr(Handle, c_int, *mut c_void);
        Comm_size(Handle, *mut c_int);
        Comm_split(Handle, c_int, c_int, *mut Handle);
        Comm_test_inter(Handle, *mut c_int);
        Get_library_version(*mut u8, *mut c_int);
        Group_free(*mut Handle);
        Group_translate_ranks(Handle, c_int, *const c_int, Handle, *mut c_int);
        Pack(*mut u8, c_int, Handle, *mut u8, c_int, *mut c_int, Handle);
        Unpack(*mut u8, c_int, *mut c_int, *mut u8, c_int, Handle, Handle);
        Type_commit(*mut Handle);
        Type_create_hindexed(c_int, *const c_int, *const isize, Handle, *mut Handle);
        Type_free(*mut Handle);
        Type_get_contents(Handle, c_int, c_int, c_int, *mut c_int, *mut isize, *mut Handle);
        Type_get_envelope(Handle, *mut c_int, *mut c_int, *mut c_int, *mut c_int);
        Type_get_extent(Handle, *mut isize, *mut isize);
        Type_get_true_extent(Handle, *mut isize, *mut isize);
        Type_size_x(Handle, *mut i64);
    }
    optional {
        Alltoallv_c(*mut u8, *const i64, *const i64, Handle, *mut u8, *const i64, *const i64, Handle, Handle);
        Type_get_envelope_c(Handle, *mut i64, *mut i64, *mut i64, *mut i64, *mut c_int);
    }
}

impl Library {
    /// What every rank of `communicator` passes as `mine`, in the order of their ranks.
    ///
    /// # Safety
    /// The communicator is valid and has `size` ranks, all of which call with a `T` that is plain data.
    pub unsafe fn gather<T: Copy>(&self, communicator: Handle, size: usize, mut mine: T) -> super::Outcome<Vec<T>> {
        let (mut all, bytes) = (vec![mine; size], size_of::<T>() as c_int);
        let (send, receive) = ((&raw mut mine).cast(), all.as_mut_ptr().cast());
        // SAFETY: the caller's promise.
        super::check(unsafe { (self.Allgather)(send, bytes, self.byte, receive, bytes, self.byte, communicator) })?;
        Ok(all)
    }
}

/// What an MPI function writes to its last argument.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> c_int) -> super::Outcome<T> {
    let mut value = T::default();
    super::check(call(&mut value)).map(|()| value)
}
