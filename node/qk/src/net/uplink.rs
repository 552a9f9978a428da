//! A real node's place on its network, once it has joined: where frames go, and the traffic that is not the link's.

use super::nic::{Card, Nic};
use crate::console::say;
use crate::{clock, cpu};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use inet::{News, Routes, Station};
use link::Nanos;
use link::frame::Address;
use spin::Mutex;
use wire::Nid;

pub struct Uplink {
    routes: Routes,
    /// The machine as it was at first, and its Ethernet address now, which senders read without a lock.
    machine: Address,
    machine_mac: AtomicU64,
    max_frame: usize,
    /// When the station wants its next tick.
    deadline: AtomicU64,
    upkeep: Mutex<Upkeep>,
}

struct Upkeep {
    station: Station,
    /// How much of the console the machine has been shown.
    shown: u64,
}

/// Sends frames of up to `max_frame` bytes. Whatever is lost is asked for again.
pub fn sender(card: &Card, max_frame: usize) -> impl FnMut(&[u8]) {
    move |bytes| {
        if bytes.len() <= max_frame {
            _ = card.transmit(bytes.len(), |frame| frame.copy_from_slice(bytes));
        }
    }
}

/// Ends the node's job, if it has one, and all that it knows of its machine.
pub fn restart(cause: &str) -> ! {
    say!("net: booting again: {cause}");
    cpu::reset()
}

fn pack([a, b, c, d, e, f]: inet::Mac) -> u64 {
    u64::from_le_bytes([a, b, c, d, e, f, 0, 0])
}

impl Uplink {
    /// For a `station` that has been admitted.
    pub fn new(station: Station, max_frame: usize) -> Uplink {
        let machine = station.machine().expect("it was admitted by way of this address");
        Uplink {
            routes: Routes::default(),
            machine,
            machine_mac: AtomicU64::new(pack(machine.mac)),
            max_frame,
            deadline: AtomicU64::new(station.deadline()),
            upkeep: Mutex::new(Upkeep { station, shown: 0 }),
        }
    }

    /// Where a frame for `nid` goes. The machine passes on what is not for itself, and names a better way if it can.
    pub fn route(&self, nid: Nid) -> Address {
        self.routes.get(nid).unwrap_or_else(|| {
            let [mac @ .., _, _] = self.machine_mac.load(Relaxed).to_le_bytes();
            Address { mac, ..self.machine }
        })
    }

    /// Forgets where its peers are, since by the next job they may be elsewhere.
    pub fn forget_peers(&self) {
        self.routes.clear();
    }

    /// Takes a frame that is not the link's.
    pub fn receive(&self, card: &Card, frame: &[u8]) {
        self.attend(card, |station, out| station.receive(clock::now().0, frame, out));
    }

    /// Does what is due, and returns when it must be called again.
    pub fn tick(&self, card: &Card, now: Nanos) -> Nanos {
        if self.deadline.load(Relaxed) <= now {
            self.attend(card, |station, out| station.tick(now, out));
        }
        self.deadline.load(Relaxed)
    }

    /// Shows the machine the rest of the console, unless the station is in use.
    pub fn show_console(&self, card: &Card) {
        let Some(mut upkeep) = self.upkeep.try_lock() else { return };
        let mut text = [0; wire::join::MAX_TEXT];
        while let len @ 1.. = crate::console::since(&mut upkeep.shown, &mut text) {
            upkeep.station.show(&text[..len], &mut sender(card, self.max_frame));
        }
    }

    fn attend(&self, card: &Card, action: impl FnOnce(&mut Station, inet::Out) -> Option<News>) {
        let mut upkeep = self.upkeep.lock();
        let news = action(&mut upkeep.station, &mut sender(card, self.max_frame));
        self.deadline.store(upkeep.station.deadline(), Relaxed);
        if let Some(machine) = upkeep.station.machine() {
            self.machine_mac.store(pack(machine.mac), Relaxed);
        }
        drop(upkeep);
        match news {
            Some(News::Route(nid, address)) => self.routes.insert(nid, address),
            // The core has been interrupted anyway.
            Some(News::Answered) => {
                self.show_console(card);
                // A route may have come after its job's end, and that peer may be elsewhere by the next.
                if !crate::job::is_running() {
                    self.forget_peers();
                }
            }
            Some(News::Reset(cause)) => restart(&cause),
            Some(News::Admitted(..) | News::Refused(_)) | None => {}
        }
    }
}
