//! Two links, whose packets are damaged and then sealed again, so that the damage gets past the tag.
//!
//! `FUZZ_RUNS` says how many seeds to try.

extern crate std;

use crate::frame::{self, Address};
use crate::packet::{Header, Key, PREFIX};
use crate::{Channel, Config, Fragment, Full, Host, Link, MAX_HEADER, Message, Nanos, PeerLost};
use alloc::{collections::VecDeque, vec, vec::Vec};
use core::cell::{Cell, RefCell};
use oorandom::Rand64;
use wire::Nid;
use zerocopy::TryFromBytes;

const KEY: [u8; 16] = *b"a key for a test";
const DATAGRAM: usize = 600;
const STEPS: usize = 400;

struct Filler(u64);

impl Message for Filler {
    fn header(&self) -> &[u8] {
        b"header"
    }

    fn payload_len(&self) -> u64 {
        self.0
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        assert!(offset + into.len() as u64 <= self.0);
        into.fill(1);
    }

    fn done(&self, _: Result<(), PeerLost>) {}
}

/// The host of both links.
#[derive(Default)]
struct Cable {
    now: Cell<Nanos>,
    frames: RefCell<VecDeque<Vec<u8>>>,
    refusing: Cell<bool>,
    delivered: Cell<u64>,
}

impl Host for Cable {
    fn now(&self) -> Nanos {
        self.now.get()
    }

    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        assert!(len <= DATAGRAM && self.frames.borrow().len() < 100 * STEPS, "a link has run wild");
        let mut frame = vec![0; frame::HEADERS + len];
        fill(frame::wrap(&mut frame, Address::of(to), Address::of(to)));
        self.frames.borrow_mut().push_back(frame);
        Ok(())
    }

    fn deliver(&self, piece: Fragment<'_>) -> Result<(), Full> {
        assert!(piece.header.len() <= MAX_HEADER && piece.offset + piece.bytes.len() as u64 <= piece.total);
        self.delivered.update(|count| count + 1);
        if self.refusing.get() { Err(Full) } else { Ok(()) }
    }

    fn lost(&self, _: Nid) {}

    fn wake_at(&self, _: Nanos) {}
}

/// Changes a few bytes of `frame`, mostly in its headers and mostly to the values at which arithmetic goes wrong.
fn damage(frame: &mut [u8], key: &Key, random: &mut Rand64) {
    let at = random.rand_range(0..frame.len().min(frame::HEADERS + PREFIX + 32) as u64) as usize;
    let end = frame.len().min(at + [1, 4, 8, 16][random.rand_range(0..4) as usize]);
    match random.rand_range(0..5) {
        0 => frame[at..end].fill(0),
        1 => frame[at..end].fill(0xff),
        2 => frame[at] = frame[at].wrapping_add(1),
        3 => frame[at] = frame[at].wrapping_sub(1),
        _ => frame[at] = random.rand_u64() as u8,
    }
    let datagram = &mut frame[frame::HEADERS..];
    if let Ok(header) = Header::try_read_from_bytes(&datagram[PREFIX - size_of::<Header>()..PREFIX]) {
        key.seal(&header, datagram);
    }
}

/// Returns how many pieces were delivered.
fn run(seed: u64) -> u64 {
    let (mut random, cable) = (Rand64::new(seed.into()), Cable::default());
    let config =
        |nid| Config { peers: 3, reserved: 1, ..Config::new(Nid(nid), KEY, seed << 1 | u64::from(nid), DATAGRAM) };
    let links = [0, 1].map(|nid| Link::new(config(nid)));
    for _ in 0..STEPS {
        let (from, channel) = (random.rand_range(0..2) as usize, Channel::ALL[random.rand_range(0..3) as usize]);
        match random.rand_range(0..20) {
            0..3 => links[from].send(&cable, Nid(1 - from as u32), channel, Filler(random.rand_range(0..1500))),
            3 => {
                cable.refusing.set(random.rand_range(0..4) == 0);
                links[from].resume(&cable, channel);
            }
            4..6 => {
                cable.now.update(|now| now + (1 << random.rand_range(10..32)));
                links.iter().for_each(|link| link.tick(&cable));
            }
            kind => {
                let Some(mut frame) = cable.frames.borrow_mut().pop_front() else { continue };
                if kind < 8 {
                    damage(&mut frame, &links[0].key, &mut random);
                }
                let link = frame::destination(&frame).and_then(|to| links.get(to.0 as usize));
                link.zip(frame::datagram(&frame)).inspect(|(link, datagram)| link.receive(&cable, datagram));
            }
        }
    }
    cable.delivered.get()
}

#[test]
fn a_peer_that_has_the_key_and_lies_cannot_make_a_link_panic() {
    let runs = std::env::var("FUZZ_RUNS").map_or(1000, |runs| runs.parse().unwrap());
    let delivered: u64 = (0..runs).map(run).sum();
    assert!(delivered > 10 * runs, "only {delivered} pieces arrived, so little was tried");
}
