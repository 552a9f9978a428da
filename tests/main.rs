//! Whole jobs, run through `yod` as a user runs them.

pub mod support;
