//! Seeing a static program crash. It cannot load `libsmartmap`, so its tracer leaves the testimony in that one's place.

use crate::ptrace;
use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use wire::remains::{CRASHES, DEFERENCE, Position, STACK_DEPTH, Testimony};

const PAGE: u64 = 4 << 10;

/// Whether the file at `path` is a program that has no dynamic loader.
pub(crate) fn is_static(path: &Path) -> bool {
    let check = || {
        let file = &ReadCache::new(File::open(path).ok()?);
        let segments = FileHeader64::parse(file).ok()?.program_headers(LittleEndian, file).ok()?;
        Some(segments.iter().all(|segment| segment.p_type(LittleEndian) != PT_INTERP))
    };
    check().unwrap_or(false)
}

/// Watches the signals of one rank.
#[derive(Debug)]
pub(crate) struct Witness {
    testimony: PathBuf,
    /// Each thread's last fault: its signal, address and place. A handler may raise the signal again.
    faults: HashMap<Pid, (i32, u64, Position)>,
    /// The lock on the job's turn at a core file, which is held until the rank has ended.
    turn: Option<File>,
}

impl Witness {
    /// One that leaves its testimony at `testimony`, as [`wire::remains::WITNESS_VARIABLE`] describes it.
    pub fn new(testimony: PathBuf) -> Self {
        Self { testimony, faults: HashMap::new(), turn: None }
    }

    /// Takes note that `thread` has stopped on its way to getting `signal`.
    pub fn see(&mut self, thread: Pid, signal: i32) -> Option<()> {
        CRASHES.contains(&(signal as u8)).then_some(())?;
        let (info, registers) = (ptrace::signal_info(thread)?, ptrace::registers(thread)?);
        let position = Position { pc: registers.rip, sp: registers.rsp, bp: registers.rbp };
        if info.si_code == libc::SI_KERNEL {
            // Either it touched no valid address, or there was no stack for the handler of its last fault.
            self.faults.entry(thread).or_insert((signal, position.pc, position));
        } else if info.si_code > 0 {
            // SAFETY: a signal that the processor raised comes with an address.
            self.faults.insert(thread, (signal, unsafe { info.si_addr() } as u64, position));
        }
        let status = fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
        let field = |name| status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
        let has_signal =
            |name| field(name).and_then(|set| u64::from_str_radix(set, 16).ok()).map(|set| set >> (signal - 1) & 1);
        (has_signal("SigCgt:")? | has_signal("SigIgn:")? == 0).then_some(())?;

        let pid = Pid::from_raw(field("Tgid:")?.parse().ok()?)?;
        let fault = self.faults.remove(&thread).filter(|fault| fault.0 == signal);
        let testimony = Testimony {
            pid: pid.as_raw_pid(),
            is_first_thread: pid == thread,
            signal: signal as u8,
            address: fault.map(|(_, address, _)| address),
            position: fault.map_or(position, |(.., position)| position),
            ..Testimony::default()
        };
        _ = self.write(thread, testimony);
        self.take_turn(pid).ok()
    }

    fn write(&self, thread: Pid, mut testimony: Testimony) -> io::Result<()> {
        let (memory, first) = (ptrace::memory(thread), testimony.position.sp & !(PAGE - 1));
        let page = |address| {
            let mut bytes = vec![0; PAGE as usize];
            memory(address, &mut bytes).then_some((address, bytes))
        };
        let pages = (first..first.saturating_add(STACK_DEPTH)).step_by(PAGE as usize).map(page);
        let (addresses, pages): (Vec<_>, Vec<_>) = pages.skip_while(Option::is_none).map_while(|page| page).unzip();
        (testimony.stack_start, testimony.stack_len) = (*addresses.first().unwrap_or(&0), PAGE * pages.len() as u64);
        let maps = fs::read(format!("/proc/{thread}/maps"))?;
        fs::write(&self.testimony, [&testimony.to_bytes()[..], &pages.concat(), &maps].concat())
    }

    /// Lets `process` leave a core file only if no other of the job has.
    fn take_turn(&mut self, process: Pid) -> io::Result<()> {
        if self.turn.is_some() || getrlimit(Resource::Core).current == Some(0) {
            return Ok(());
        }
        let mut file = File::options().append(true).create(true).open(self.testimony.with_extension(""))?;
        file.lock()?;
        if file.metadata()?.len() == 0 {
            file.write_all(&[0])?;
            self.turn = Some(file);
        } else {
            drop(file);
            prlimit(Some(process), Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
            thread::sleep(DEFERENCE);
        }
        Ok(())
    }
}
