//! iod, driven through its messages as two nodes would.

mod bad_input;
mod files;
mod locks;
mod node;
mod streams;
mod tree;
