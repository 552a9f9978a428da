//! List entries and match entries (sections 3.11 and 3.12).

use super::{Out, command, enter, execute, perform, process_id, required};
use crate::{Result, Status};
use core::ffi::{c_int, c_void};
use engine::{Action, Command, Entry, EntryOptions, Handle, List, ProcessId, Region, Trigger};
use portals_sys::*;

/// `ptl_le_t` or `ptl_me_t`.
trait Description {
    /// Whether it is for matching interfaces, rather than the others.
    const MATCHING: bool;

    fn entry(&self, ni: Handle, portal: ptl_pt_index_t, user: *mut c_void) -> Result<Entry>;
}

impl Description for ptl_le_t {
    const MATCHING: bool = false;

    fn entry(&self, _ni: Handle, portal: ptl_pt_index_t, user: *mut c_void) -> Result<Entry> {
        Ok(Entry {
            region: Region { start: self.start as u64, length: self.length },
            counter: Handle(self.ct_handle),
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

    fn entry(&self, ni: Handle, portal: ptl_pt_index_t, user: *mut c_void) -> Result<Entry> {
        let Self { start, length, ct_handle, uid, options, ref match_id, match_bits, ignore_bits, min_free } = *self;
        let entry = ptl_le_t { start, length, ct_handle, uid, options }.entry(ni, portal, user)?;
        Ok(Entry { source: process_id(ni, match_id)?, match_bits, ignore_bits, min_free, ..entry })
    }
}

/// `handle`, if the interface that it belongs to takes entries of type `D`.
fn suiting<D: Description>(handle: ptl_handle_any_t) -> Result<Handle> {
    required(Some(Handle(handle)).filter(|handle| handle.flavor().is_matching() == D::MATCHING))
}

fn append<D: Description>(
    ni: ptl_handle_ni_t,
    index: ptl_pt_index_t,
    description: Option<&D>,
    list: ptl_list_t,
    user_ptr: *mut c_void,
    trigger: Option<Trigger>,
) -> Result<ptl_handle_any_t> {
    let entry = required(description)?.entry(suiting::<D>(ni)?, index, user_ptr)?;
    let list = match list {
        PTL_PRIORITY_LIST => List::Priority,
        PTL_OVERFLOW_LIST => List::Overflow,
        _ => return Err(Status::INVALID),
    };
    execute(ni, command(Action::Append(list, entry), trigger))
}

fn unlink<D: Description>(handle: ptl_handle_any_t, trigger: Option<Trigger>) -> Result<()> {
    perform((handle, Action::Unlink(suiting::<D>(handle)?)), trigger)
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
                required(handle)?.write(append(ni, index, description, list, user_ptr, None)?);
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
                let entry = required(description)?.entry(suiting::<$description>(ni)?, index, user_ptr)?;
                match operation {
                    PTL_SEARCH_ONLY => execute(ni, Command::Search(entry)).map(drop),
                    PTL_SEARCH_DELETE => execute(ni, Command::SearchAndDelete(entry)).map(drop),
                    _ => Err(Status::INVALID),
                }
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $unlink(handle: ptl_handle_any_t) -> c_int {
            enter(|| unlink::<$description>(handle, None))
        }
    };
}

entry_calls!(ptl_le_t, PtlLEAppend, PtlLESearch, PtlLEUnlink);
entry_calls!(ptl_me_t, PtlMEAppend, PtlMESearch, PtlMEUnlink);

#[unsafe(no_mangle)]
extern "C" fn PtlTriggeredMEAppend(
    ni: ptl_handle_ni_t,
    index: ptl_pt_index_t,
    me: Option<&ptl_me_t>,
    list: ptl_list_t,
    user_ptr: *mut c_void,
    handle: Out<ptl_handle_me_t>,
    trigger: ptl_handle_ct_t,
    threshold: ptl_size_t,
) -> c_int {
    let trigger = Some(Trigger { counter: Handle(trigger), threshold });
    enter(|| {
        required(handle)?.write(append(ni, index, me, list, user_ptr, trigger)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlTriggeredMEUnlink(me: ptl_handle_me_t, trigger: ptl_handle_ct_t, threshold: ptl_size_t) -> c_int {
    enter(|| unlink::<ptl_me_t>(me, Some(Trigger { counter: Handle(trigger), threshold })))
}
