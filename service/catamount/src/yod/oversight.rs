//! What yod wants to hear from its tree of nodes.

use super::error::Error;
use super::options::{self, Options};
use crate::units::parse_time;
use machine::Partition;
use progress::Readiness;
use std::time::Duration;
use wire::control::{Oversight, Watch};

/// How long a node may be silent by default. One that shares yod's host may only be starved of it.
const REMOTE_SILENCE: Duration = Duration::from_secs(30);
const LOCAL_SILENCE: Duration = Duration::from_secs(60);

/// The limits of `YOD_SILENCE`. The link may take a second to repeat a packet that was lost.
const LEAST_SILENCE: Duration = Duration::from_secs(1);
const MOST_SILENCE: Duration = Duration::from_secs(365 * 24 * 3600);

/// How long a node, or another host, may be silent before it is given up.
pub fn silence(is_remote: bool) -> Result<Duration, Error> {
    let parse = |text: &str| match parse_time(text)? {
        time if time < LEAST_SILENCE => Err("the least is 1 second"),
        time => Ok(time.min(MOST_SILENCE)),
    };
    Ok(options::variable("YOD_SILENCE", parse)?.unwrap_or(if is_remote { REMOTE_SILENCE } else { LOCAL_SILENCE }))
}

/// That of a job on `machine`.
pub fn of(options: &Options, machine: &dyn Partition) -> Result<Oversight, Error> {
    let abandons = machine.is_remote();
    let watch = Watch { silence: silence(abandons)?, abandons };
    let details = options.report.is_some() || options.verbose;
    Ok(Oversight { details, watch: (abandons || !machine.is_watched()).then_some(watch) })
}

/// How the nodes of `machine` say that they are ready.
pub fn readiness(machine: &dyn Partition) -> Readiness {
    if machine.needs_muster() { Readiness::Mustered } else { Readiness::Announced }
}
