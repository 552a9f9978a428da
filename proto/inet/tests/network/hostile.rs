//! Damaged frames, at every stage of a node's life.

use crate::lan::*;
use inet::News;
use oorandom::Rand32;
use smoltcp::wire::{ArpOperation, DhcpMessageType, Icmpv4Packet, Ipv4Packet};

/// Changes a few bytes or the length, and mostly mends the checksums, so that the damage gets past them.
fn damage(mut frame: Vec<u8>, random: &mut Rand32) -> Vec<u8> {
    for _ in 0..random.rand_range(1..4) {
        // The headers and the options are at the two ends.
        let reach = random.rand_range(0..frame.len().min(60) as u32) as usize;
        let place = if random.rand_u32() & 1 == 0 { reach } else { frame.len() - 1 - reach };
        frame[place] = [0, 1, 0xff, random.rand_u32() as u8][random.rand_range(0..4) as usize];
    }
    if random.rand_range(0..8) == 0 {
        frame.resize(random.rand_range(0..2 * frame.len() as u32) as usize, 0xff);
    }
    let is_ip = frame.get(12..14) == Some(&[8, 0]) && random.rand_range(0..8) != 0;
    if is_ip && let Ok(mut packet) = Ipv4Packet::new_checked(&mut frame[14..]) {
        packet.fill_checksum();
        if u8::from(packet.next_header()) == 1 {
            _ = Icmpv4Packet::new_checked(packet.payload_mut()).map(|mut message| message.fill_checksum());
        }
    }
    frame
}

#[test]
fn no_frame_panics_a_station_or_makes_it_send_much() {
    for seed in 0..400 {
        let (mut random, mut lan) = (Rand32::new(seed), Lan::new(MACHINE, None));
        // These stop it while it has no offer, while it waits for its lease, and once it has joined.
        lan.verdict = [None, Some(DhcpMessageType::Offer), Some(DhcpMessageType::Ack)][seed as usize % 3];
        lan.run(0);
        // Every run makes the same random choices, so another's frames are the answers that this one waits for.
        let mut frames = Lan::joined().received;
        frames.extend([ping(NODE, b"data"), arp(ArpOperation::Request, (SERVER, mac(SERVER)), NODE)]);
        lan.verdict = None;
        for _ in 0..250 {
            let frame = frames[random.rand_range(0..frames.len() as u32) as usize].clone();
            lan.forget();
            lan.deliver(damage(frame, &mut random));
            assert!(lan.sent.len() <= 2 && lan.sent.iter().all(|frame| frame.len() <= 1514), "seed {seed}");
            lan.run(random.rand_range(0..64).saturating_sub(60).into());
            if matches!(lan.news.last(), Some(News::Reset(_))) {
                break;
            }
        }
    }
}
