//! Telling which commands a caller need not wait for: puts and gets that the engine is sure to accept.
//!
//! It errs one way only. Whatever it cannot vouch for is waited for, so every error is still the engine's own.

use engine::{Action, Command, Descriptor, DescriptorOptions, Flavor, Handle, Verb, limits};

/// What an interface's completed commands have shown.
pub struct Vetting {
    /// How many ranks can be addressed by number.
    ranks: u32,
    /// Each at the index of its handle.
    descriptors: Vec<Option<(Handle, Descriptor)>>,
}

impl Vetting {
    /// For an interface of `flavor`, in a job of `size` ranks.
    pub fn new(flavor: Flavor, size: u32) -> Self {
        Self { ranks: if flavor.is_logical() { size } else { 0 }, descriptors: Vec::new() }
    }

    /// Notes that `command` has succeeded with `value`.
    pub fn learn(&mut self, command: &Command, value: u64) {
        let (handle, descriptor) = match *command {
            Command::Bind(descriptor) => (Handle(value), Some(descriptor)),
            Command::Release(handle) => (handle, None),
            _ => return,
        };
        let index = handle.index() as usize;
        self.descriptors.resize(self.descriptors.len().max(index + 1), None);
        self.descriptors[index] = descriptor.map(|descriptor| (handle, descriptor));
    }

    /// Whether `command` will succeed, and needs nothing of the caller's that may change once the call has returned.
    pub fn vouches_for(&self, command: &Command) -> bool {
        let Command::Now(Action::Transfer(verb @ (Verb::Put(_) | Verb::Get), transfer)) = command else { return false };
        let Some(Some((handle, descriptor))) = self.descriptors.get(transfer.descriptor.index() as usize) else {
            return false;
        };
        let has = |option| descriptor.options.contains(option);
        let is_volatile = matches!(verb, Verb::Put(_)) && has(DescriptorOptions::VOLATILE);
        *handle == transfer.descriptor
            && !has(DescriptorOptions::VECTOR)
            && (!is_volatile || transfer.length > limits::VOLATILE)
            && descriptor.region.part(transfer.local_offset, transfer.length).length == transfer.length
            && transfer.length <= limits::MESSAGE
            && transfer.portal < limits::PORTALS
            && transfer.target.major < self.ranks
    }
}
