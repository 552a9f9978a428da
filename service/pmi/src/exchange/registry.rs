//! What only one server of a job can keep, which is yod's.

use super::Answer;
use crate::Event;
use crate::smartmap::Roll;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use wire::smartmap::Request;
use wire::{Bytes, Rank, RankMap};

const OVER_SOCKETS: &str = "this MPI is not using libfabric, so it reaches other nodes through forwarded sockets, \
                            which is slow; Open MPI, or an MPICH built with ch4:ofi, uses Portals";

/// What a rank needs yod for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// Nothing but a sign that yod is listening.
    Ping,
    /// Take note of this.
    Tell(Event),
    /// A request of `libsmartmap`'s.
    Smartmap(Rank, Request),
    /// `MPI_Publish_name`, of a service and its port.
    Publish(String, String),
    /// `MPI_Unpublish_name`.
    Unpublish(String),
    /// `MPI_Lookup_name`. The answer is the port.
    Lookup(String),
}

/// The state that all of a job's ranks share.
pub struct Registry {
    /// The ports of `MPI_Publish_name`, by service.
    names: HashMap<String, String>,
    roll: Arc<Roll>,
    /// Until it has been given.
    advice: Option<&'static str>,
}

impl Registry {
    pub fn new(map: &RankMap, roll: Arc<Roll>) -> Self {
        Self { names: HashMap::new(), roll, advice: (map.node_count() > 1).then_some(OVER_SOCKETS) }
    }

    /// The answer, and what yod must have heard before the rank gets it.
    pub fn answer(&mut self, question: Question) -> (Answer, Option<Event>) {
        let (is_granted, event) = match question {
            Question::Ping => (true, None),
            Question::Tell(event) => (true, Some(event)),
            Question::Smartmap(rank, request) => {
                let advice = self.advice.take_if(|_| request == Request::WithoutProvider);
                (self.roll.answer(rank, request), advice.map(|advice| Event::Advice(advice.into())))
            }
            Question::Publish(service, port) => match self.names.entry(service) {
                Entry::Occupied(_) => (false, None),
                Entry::Vacant(entry) => {
                    entry.insert(port);
                    (true, None)
                }
            },
            Question::Unpublish(service) => (self.names.remove(&service).is_some(), None),
            Question::Lookup(service) => return (self.names.get(&service).map(|port| Bytes::from(&**port)), None),
        };
        (is_granted.then(Bytes::new), event)
    }
}
