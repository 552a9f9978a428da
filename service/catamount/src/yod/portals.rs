//! The choice of Portals' mode.

use super::error::Error;
use super::options::{self, Options};
use super::plan::Plan;
use wire::job::PortalsMode;

/// Reads the value of `-portals`.
pub fn parse_mode(text: &str) -> Result<PortalsMode, String> {
    match text.to_ascii_lowercase().as_str() {
        "generic" => Ok(PortalsMode::Generic),
        "accelerated" => Ok(PortalsMode::Accelerated),
        _ => Err("it must be generic or accelerated".into()),
    }
}

/// What `YOD_CROWDED` says. Accelerated mode spares the ranks every trap only where cores are not crowded.
pub fn crowded() -> Result<Option<bool>, Error> {
    options::variable("YOD_CROWDED", |text| match text {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err("it must be on or off"),
    })
}

/// What to tell a user who asked for accelerated mode, if some nodes cannot give it.
pub fn notice(options: &Options, plan: &Plan) -> Option<String> {
    if options.quiet || !options.is_accelerated() {
        return None;
    }
    let mut full = plan.full_nodes();
    let first = full.next()?;
    let (nodes, they_run) = match full.count() {
        0 => (format!("node {first} has"), "it runs"),
        others => (format!("node {first} and {others} more have"), "they run"),
    };
    Some(format!(
        "{nodes} no core to spare for accelerated Portals, so {they_run} in generic mode; place fewer ranks a node"
    ))
}
