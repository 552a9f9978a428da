//! List entries and match entries (sections 3.11 and 3.12).

use super::{Out, enter, execute, execute_on, no_counter, process_id, required};
use crate::{Result, Status};
use core::ffi::{c_int, c_void};
use engine::{Command, Entry, EntryOptions, Flavor, Handle, List, ProcessId, Region};
use portals_sys::*;

/// `ptl_le_t` or `ptl_me_t`.
trait Description {
    /// Whether it is for matching interfaces, rather than the others.
    const MATCHING: bool;

    fn entry(&self, flavor: Flavor, portal: ptl_pt_index_t, user: *mut c_void) -> Result<Entry>;
}

impl Description for ptl_le_t {
    const MATCHING: bool = false;

    fn entry(&self, _flavor: Flavor, portal: ptl_pt_index_t, user: *mut c_void) -> Result<Entry> {
        no_counter(self.ct_handle)?;
        Ok(Entry {
            region: Region { start: self.start as u64, length: self.length },
            source: ProcessId::ANY,
            match_bits: 0,
            ignore_bits: u64::MAX,
            min_free: 0,
            user: user as u64,
            portal,
            uid: self.uid,
            options: EntryOptions::from_bits_retain(self.options),
        })
    }
}

impl Description for ptl_me_t {
    const MATCHING: bool = true;

    fn entry(&self, flavor: Flavor, portal: ptl_pt_index_t, user: *mut c_void) -> Result<Entry> {
        let Self { start, length, ct_handle, uid, options, ref match_id, match_bits, ignore_bits, min_free } = *self;
        let entry = ptl_le_t { start, length, ct_handle, uid, options }.entry(flavor, portal, user)?;
        Ok(Entry { source: process_id(flavor, match_id), match_bits, ignore_bits, min_free, ..entry })
    }
}

/// The flavor of the interface that `handle` belongs to, if that takes entries of type `D`.
fn flavor_for<D: Description>(handle: ptl_handle_any_t) -> Result<Flavor> {
    required(Some(Handle(handle).flavor()).filter(|flavor| flavor.is_matching() == D::MATCHING))
}

/// Defines the three calls that each type of entry has.
macro_rules! entry_calls {
    ($description:ty, $append:ident, $search:ident, $unlink:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $append(
            ni: ptl_handle_ni_t,
            index: ptl_pt_index_t,
            description: Option<&$description>,
            list: ptl_list_t,
            user_ptr: *mut c_void,
            handle: Out<ptl_handle_any_t>,
        ) -> c_int {
            enter(|| {
                let entry = required(description)?.entry(flavor_for::<$description>(ni)?, index, user_ptr)?;
                let list = match list {
                    PTL_PRIORITY_LIST => List::Priority,
                    PTL_OVERFLOW_LIST => List::Overflow,
                    _ => return Err(Status::INVALID),
                };
                required(handle)?.write(execute(ni, Command::Append(list, entry))?);
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $search(
            ni: ptl_handle_ni_t,
            index: ptl_pt_index_t,
            description: Option<&$description>,
            operation: ptl_search_op_t,
            user_ptr: *mut c_void,
        ) -> c_int {
            enter(|| {
                let entry = required(description)?.entry(flavor_for::<$description>(ni)?, index, user_ptr)?;
                match operation {
                    PTL_SEARCH_ONLY => execute(ni, Command::Search(entry)).map(drop),
                    PTL_SEARCH_DELETE => execute(ni, Command::SearchAndDelete(entry)).map(drop),
                    _ => Err(Status::INVALID),
                }
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $unlink(handle: ptl_handle_any_t) -> c_int {
            enter(|| flavor_for::<$description>(handle).and_then(|_| execute_on(Handle(handle), Command::Unlink)))
        }
    };
}

entry_calls!(ptl_le_t, PtlLEAppend, PtlLESearch, PtlLEUnlink);
entry_calls!(ptl_me_t, PtlMEAppend, PtlMESearch, PtlMEUnlink);
