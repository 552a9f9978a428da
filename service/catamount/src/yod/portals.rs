//! The choice of Portals' mode.

use super::options::Options;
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
