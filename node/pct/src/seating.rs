//! Which cores of a qk node a job's ranks get, and which the system.

use alloc::{vec, vec::Vec};
use qk_abi::pct::Inventory;
use wire::{Core, Cores};

/// `each` cores for each of `ranks` ranks, which fit the node. They are the lowest ones on a node whose cores are all
/// alike. On any other, ranks spread over the domains and the physical cores, for the most memory and bandwidth.
pub fn ranks(node: &Inventory, ranks: u32, each: u32) -> Vec<Cores> {
    let places = &node.topology.places;
    let at = |first| Cores { first: Core(first), count: each };
    if node.topology.domains.is_empty() && places.windows(2).all(|pair| pair[0].core != pair[1].core) {
        return (0..ranks).map(|local| at(local * each)).collect();
    }
    let mut sizes = Vec::from_iter(places.chunk_by(|one, next| one.domain == next.domain).map(|run| run.len() as u32));
    // Ranks span domains only if they would not fit otherwise.
    if sizes.iter().map(|size| size / each).sum::<u32>() < ranks {
        sizes = vec![node.cores];
    }
    let mut counts = vec![0; sizes.len()];
    for _ in 0..ranks {
        let with_room = counts.iter_mut().zip(&sizes).filter(|(count, size)| **count < **size / each);
        let emptiest = with_room.min_by_key(|(count, size)| (**count << u16::BITS) / **size);
        *emptiest.expect("the ranks fit").0 += 1;
    }
    let (mut seats, mut first) = (Vec::new(), 0);
    for (size, count) in sizes.into_iter().zip(counts) {
        seats.extend((0..count).map(|index| at(first + index * (size / each) / count * each)));
        first += size;
    }
    seats
}

/// The last core that devices can interrupt and that has no rank, best not even on another of its hardware threads.
/// Failing that, core 0.
pub fn system(node: &Inventory, ranks: &[Cores]) -> Core {
    let taken = || ranks.iter().flat_map(|cores| cores.iter());
    let place = |core| node.topology.place(core);
    let is_spare = |&core: &Core| place(core).takes_interrupts && taken().all(|other| other != core);
    let is_alone = |&core: &Core| taken().all(|other| place(other).core != place(core).core);
    (0..node.cores).map(Core).filter(is_spare).max_by_key(is_alone).unwrap_or(Core(0))
}
