//! What a range of addresses stands for.

use super::Pages;
use crate::platform::Access;
use alloc::{sync::Arc, vec::Vec};
use core::ops::Range;

/// Something that is mapped: a file, a System V segment or shared anonymous memory.
pub(crate) struct Object {
    pub pages: Arc<dyn Pages>,
    /// What `/proc` and crash reports call it.
    pub name: Arc<[u8]>,
    /// Whether stores may reach `pages`.
    pub writable: bool,
}

/// Part of an [`Object`], as an area shows it.
#[derive(Clone)]
pub(crate) struct View {
    pub object: Arc<Object>,
    /// What to add to an address, wrapping, to get its offset. So it holds for any piece of the area.
    shift: u64,
    /// Whether stores go to the object rather than to a copy.
    pub shared: bool,
}

impl View {
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_add(self.shift)
    }
}

impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.object, &other.object) && (self.shift, self.shared) == (other.shift, other.shared)
    }
}

/// What `fork` gives the child in an area's place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Inherit {
    Contents,
    Zeros,
    Nothing,
}

/// The properties of some pages. Neighbours that are equal merge.
#[derive(Clone, PartialEq)]
pub(crate) struct Area {
    pub access: Access,
    /// `None` for private anonymous memory.
    pub view: Option<View>,
    pub inherit: Inherit,
}

impl Area {
    /// Private memory that starts as zeros.
    pub fn anonymous(access: Access) -> Self {
        Self { access, view: None, inherit: Inherit::Contents }
    }

    /// An area that shows `offset` of `object` at `address`.
    pub fn showing(object: Arc<Object>, offset: u64, address: u64, shared: bool, access: Access) -> Self {
        Self { view: Some(View { object, shift: offset.wrapping_sub(address), shared }), ..Self::anonymous(access) }
    }

    /// The area that shows at `to` what this one does at `from`.
    pub fn moved(mut self, from: u64, to: u64) -> Self {
        if let Some(view) = &mut self.view {
            view.shift = view.offset_of(from).wrapping_sub(to);
        }
        self
    }

    pub fn is_shared(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.shared)
    }
}

/// A line of `/proc/PID/maps`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mapping {
    /// Its addresses.
    pub range: Range<u64>,
    /// What the process may do there.
    pub access: Access,
    /// Whether its stores are shared.
    pub shared: bool,
    /// Where it starts in its file.
    pub offset: u64,
    /// The file's path, `[heap]` or `[stack]`.
    pub name: Option<Arc<[u8]>>,
    /// How many bytes of it are the process's own frames.
    pub owned: u64,
}

impl Object {
    pub fn new(pages: Arc<dyn Pages>, name: impl Into<Vec<u8>>, writable: bool) -> Arc<Self> {
        Arc::new(Self { pages, name: name.into().into(), writable })
    }
}
