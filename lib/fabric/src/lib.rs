//! A libfabric provider over Portals.
