//! The Portals 4 library.
