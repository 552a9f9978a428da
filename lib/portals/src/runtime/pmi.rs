//! The PMI-1 client of `pmi.h`. A pointer argument must be null or valid, as that header describes it.
//!
//! Unlike MPI, it does not bind a rank to finalise. A rank may leave early, unless others wait for it at a barrier.

use core::ffi::{CStr, c_char, c_int};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wire::NodeRanks;
use wire::runtime::{MAX_KEY, MAX_NAME, MAX_VALUE, Step};

/// The return codes other than `PMI_SUCCESS`.
#[derive(Debug, Clone, Copy)]
enum Error {
    Failed = -1,
    NotInitialised = 1,
    Argument = 3,
    Key = 4,
    KeyLength = 5,
    Value = 6,
    ValueLength = 7,
    Length = 8,
}

type Result<T = ()> = core::result::Result<T, Error>;
type Out<'a> = Option<&'a mut MaybeUninit<c_int>>;

static INITIALISED: AtomicBool = AtomicBool::new(false);

/// A C string that the caller owns, or null.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    /// The string, which must fit in `room` bytes with its terminator and hold none of `forbidden`.
    fn checked(&self, room: usize, forbidden: &[char], [invalid, too_long]: [Error; 2]) -> Result<&str> {
        // SAFETY: The caller passes a terminated string, unless it is null.
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }).ok_or(invalid)?;
        let text = text.to_str().ok().filter(|text| !text.contains(forbidden)).ok_or(invalid)?;
        if text.len() < room { Ok(text) } else { Err(too_long) }
    }

    fn word(&self, room: usize, errors: [Error; 2]) -> Result<&str> {
        let word = self.checked(room, &[' ', '\t', '\n', '\r', '\x0c'], errors)?;
        if word.is_empty() { Err(errors[0]) } else { Ok(word) }
    }

    fn key(&self) -> Result<&str> {
        self.word(MAX_KEY, [Error::Key, Error::KeyLength])
    }

    fn name(&self) -> Result<&str> {
        self.word(MAX_NAME, [Error::Argument; 2])
    }
}

/// A C array that the caller owns, or null.
#[repr(transparent)]
struct Array<T>(*mut T);

impl<T> Array<T> {
    /// Stores `items`, given that the caller says it has `room` for that many.
    fn fill(self, room: c_int, items: impl Iterator<Item = T> + Clone) -> Result {
        if self.0.is_null() {
            return Err(Error::Argument);
        }
        if usize::try_from(room).unwrap_or(0) < items.clone().count() {
            return Err(Error::Length);
        }
        // SAFETY: They fit in the room that the caller has.
        items.enumerate().for_each(|(index, item)| unsafe { self.0.add(index).write(item) });
        Ok(())
    }
}

impl Array<u8> {
    fn fill_text(self, room: c_int, text: &str) -> Result {
        self.fill(room, text.bytes().chain([0]))
    }
}

fn code(result: Result) -> c_int {
    result.map_or_else(|error| error as c_int, |()| 0)
}

fn store(out: Out, value: u32) -> Result {
    out.ok_or(Error::Argument)?.write(value as c_int);
    Ok(())
}

fn granted<T>(answer: Option<T>) -> Result<T> {
    answer.ok_or(Error::Failed)
}

fn field(request: impl core::fmt::Display, name: &str) -> Result<String> {
    granted(launcher::ask(request).and_then(|reply| Some(reply.field(name)?.to_owned())))
}

fn node() -> Result<NodeRanks> {
    granted(granted(launcher::map())?.node_of(granted(launcher::rank())?))
}

/// Defines the calls that need `PMI_Init` first.
macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> c_int {
            let body = || $body;
            code(if INITIALISED.load(Relaxed) { body() } else { Err(Error::NotInitialised) })
        }
    )*};
}

calls! {
    PMI_Finalize() { INITIALISED.store(false, Relaxed); Ok(()) }
    PMI_Get_rank(rank: Out) { store(rank, granted(launcher::rank())?.0) }
    PMI_Get_size(size: Out) { store(size, granted(launcher::map())?.size()) }
    PMI_Get_universe_size(size: Out) { store(size, granted(launcher::map())?.size()) }
    PMI_Get_appnum(number: Out) { store(number, node()?.program) }
    PMI_Get_clique_size(size: Out) { store(size, node()?.count) }
    PMI_Get_clique_ranks(ranks: Array<c_int>, room: c_int) {
        let NodeRanks { first, count, .. } = node()?;
        ranks.fill(room, first.0 as c_int..(first.0 + count) as c_int)
    }
    PMI_Barrier() { granted(launcher::barrier()) }

    PMI_KVS_Get_name_length_max(length: Out) { store(length, MAX_NAME as u32) }
    PMI_KVS_Get_key_length_max(length: Out) { store(length, MAX_KEY as u32) }
    PMI_KVS_Get_value_length_max(length: Out) { store(length, MAX_VALUE as u32) }
    PMI_KVS_Get_my_name(name: Array<u8>, room: c_int) { name.fill_text(room, &field("get_my_kvsname", "kvsname")?) }
    PMI_KVS_Put(name: Text, key: Text, value: Text) {
        name.name()?;
        granted(launcher::put(key.key()?, value.checked(MAX_VALUE, &['\n', '\r'], [Error::Value, Error::ValueLength])?))
    }
    PMI_KVS_Commit(name: Text) { name.name().map(drop) }
    PMI_KVS_Get(name: Text, key: Text, value: Array<u8>, room: c_int) {
        name.name()?;
        value.fill_text(room, &granted(launcher::get(key.key()?))?)
    }

    PMI_Publish_name(service: Text, port: Text) {
        granted(launcher::ask(format_args!("publish_name service={} port={}", service.name()?, port.name()?)).map(drop))
    }
    PMI_Unpublish_name(service: Text) {
        granted(launcher::ask(format_args!("unpublish_name service={}", service.name()?)).map(drop))
    }
    PMI_Lookup_name(service: Text, port: Array<u8>) {
        port.fill_text(MAX_NAME as c_int, &field(format_args!("lookup_name service={}", service.name()?), "port")?)
    }
    // It reads none of its arguments.
    PMI_Spawn_multiple() {
        eprintln!("PMI_Spawn_multiple is not supported");
        Err(Error::Failed)
    }
}

#[unsafe(no_mangle)]
extern "C" fn PMI_Init(spawned: Out) -> c_int {
    if !launcher::is_present() {
        eprintln!("PMI_Init: this process has no launcher; start the program with yod");
        return Error::Failed as c_int;
    }
    code(store(spawned, 0).map(|()| INITIALISED.store(true, Relaxed)))
}

#[unsafe(no_mangle)]
extern "C" fn PMI_Initialized(initialised: Out) -> c_int {
    code(store(initialised, INITIALISED.load(Relaxed).into()))
}

#[unsafe(no_mangle)]
extern "C" fn PMI_Abort(status: c_int, message: Text) -> c_int {
    // SAFETY: A null stream means all of them.
    unsafe { libc::fflush(core::ptr::null_mut()) };
    if let Ok(message) = message.checked(usize::MAX, &[], [Error::Argument; 2]) {
        eprintln!("{}", message.trim_end());
    }
    launcher::tell(Step::Abort(status));
    // SAFETY: It only ends the process.
    unsafe { libc::_exit(c_int::from(status as u8).max(1)) }
}
