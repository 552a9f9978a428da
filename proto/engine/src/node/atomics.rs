//! Atomic operations on a process's memory.
//!
//! An element that lies within an aligned word is changed by exchanging that word, so the operation is atomic against
//! the processor's own too. Any other is changed under a lock of its rank.

use super::job::Port;
use super::{Fault, Job, Network, Process};
use crate::atomic::WIDEST;
use crate::{Atomic, Header, Memory};

const WORD: usize = size_of::<u64>();

impl<P: Process, N: Network> Job<P, N> {
    /// Does what `header` asks to `memory`. `payload` holds the data, which the old values replace, and the operand.
    pub(super) fn combine(
        &self,
        port: &Port<P>,
        header: &Header,
        memory: &Memory,
        payload: &mut [u8],
    ) -> Result<(), Fault> {
        let (data, operand) = payload.split_at_mut(header.length.get() as usize);
        let (data, size) = (&mut data[..memory.length() as usize], header.atomic.datatype.size());
        // What is plainly going to fail must not be half done.
        if data.len() > size {
            memory.check(&*port.process, true)?;
        }
        data.chunks_exact_mut(size).enumerate().try_for_each(|(index, value)| {
            self.change_element(port, header.atomic, &memory.part((index * size) as u64, size as u64), value, operand)
        })
    }

    /// Changes `element` by `value`, and leaves what it was there.
    fn change_element(
        &self,
        port: &Port<P>,
        atomic: Atomic,
        element: &Memory,
        value: &mut [u8],
        operand: &[u8],
    ) -> Result<(), Fault> {
        let (process, run, size) = (&*port.process, element.run(0), value.len());
        let within = run.start as usize % WORD;
        if run.length == element.length() && within + size <= WORD {
            let (word, mut old) = (run.start - within as u64, [0; WORD]);
            process.read(word, &mut old)?;
            loop {
                let mut new = old;
                atomic.apply(&mut new[within..][..size], value, operand);
                let found = process.compare_exchange(word, u64::from_le_bytes(old), u64::from_le_bytes(new))?;
                if core::mem::replace(&mut old, found.to_le_bytes()) == old {
                    value.copy_from_slice(&old[within..][..size]);
                    return Ok(());
                }
            }
        }
        element.check(process, true)?;
        let _alone = self.seat(port.pid).ok_or(Fault)?.wide_elements.lock();
        let mut old = [0; WIDEST];
        element.read(process, 0, &mut old)?;
        let mut new = old;
        atomic.apply(&mut new[..size], value, operand);
        value.copy_from_slice(&old[..size]);
        element.write(process, 0, &new)
    }
}
