//! Requests to yod. MPI uses the same socket only inside calls that these never overlap.

pub use ::launcher::{barrier, is_present, remember};
use wire::smartmap::Request;

/// Whether yod's answer is yes.
pub fn ask(request: Request) -> bool {
    ::launcher::ask(format_args!("smartmap request={request}")).is_some()
}
