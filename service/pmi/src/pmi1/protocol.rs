//! The PMI-1 wire protocol, as Flux's RFC 13 describes it: lines of `key=value` words. It does no I/O.

use super::smartmap::Roll;
use crate::Event;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use wire::runtime::{MAX_KEY, MAX_NAME, MAX_VALUE, Step, field as word, map_word};
use wire::smartmap::Request;
use wire::{Rank, RankMap};

const OVER_SOCKETS: &str = "this MPI is not using libfabric, so it reaches other nodes through forwarded sockets, \
                            which is slow; Open MPI, or an MPICH built with ch4:ofi, uses Portals";

/// What a request leads to. The event comes first.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub event: Option<Event>,
    pub replies: Vec<(Rank, String)>,
}

/// The state that a job's ranks share.
pub struct Protocol {
    /// Differs from every other job's, because MPICH 5 names its shared memory after it.
    name: String,
    map: RankMap,
    values: HashMap<String, String>,
    /// The ports of `MPI_Publish_name`, by service.
    names: HashMap<String, String>,
    in_barrier: BTreeSet<Rank>,
    /// Until it has been given.
    advice: Option<&'static str>,
    /// Which ranks have `libsmartmap`.
    pub smartmap: Arc<Roll>,
}

impl Protocol {
    /// The state before the first request.
    pub fn new(name: String, map: RankMap) -> Self {
        let values = HashMap::from([("PMI_process_mapping".to_owned(), process_mapping(&map))]);
        let smartmap = Arc::new(Roll::new(map.size()));
        Self {
            name,
            map,
            values,
            names: HashMap::new(),
            in_barrier: BTreeSet::new(),
            advice: Some(OVER_SOCKETS),
            smartmap,
        }
    }

    /// Answers one line. The error describes a line that makes no sense, or that asks for what we do not offer.
    pub fn handle(&mut self, rank: Rank, line: &str) -> Result<Answer, String> {
        let nonsense = || format!("{:?}", line.chars().take(60).collect::<String>());
        let field = |name| word(line, name).ok_or_else(nonsense);
        if word(line, "mcmd") == Some("spawn") {
            return Ok(Answer { event: Some(Event::refused_spawn(rank)), replies: vec![] });
        }
        let mut event = None;
        let reply = match field("cmd")? {
            "init" if field("pmi_version")? == "1" => {
                event = Some(Event::Initialised(rank));
                "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0".to_owned()
            }
            "init" => return Err("a request for PMI-2, which is not supported,".to_owned()),
            "finalize" => {
                event = Some(Event::Finalised(rank));
                "cmd=finalize_ack rc=0".to_owned()
            }
            "abort" => {
                let code = word(line, "exitcode").and_then(|code| code.parse().ok()).unwrap_or(1);
                // MPICH has printed its message already.
                return Ok(Answer { event: Some(Event::Aborted { rank, code, text: String::new() }), replies: vec![] });
            }
            "barrier_in" => return Ok(self.enter_barrier(rank)),
            "get_maxes" => format!("cmd=maxes rc=0 kvsname_max={MAX_NAME} keylen_max={MAX_KEY} vallen_max={MAX_VALUE}"),
            "get_appnum" => format!("cmd=appnum rc=0 appnum={}", self.map.node_of(rank).map_or(0, |node| node.program)),
            "get_universe_size" => format!("cmd=universe_size rc=0 size={}", self.map.size()),
            "get_my_kvsname" => format!("cmd=my_kvsname rc=0 kvsname={}", self.name),
            "put" => {
                // The value is the rest of the line, and may hold spaces.
                let (words, value) = line.split_once(" value=").ok_or_else(nonsense)?;
                self.values.insert(word(words, "key").ok_or_else(nonsense)?.to_owned(), value.to_owned());
                "cmd=put_result rc=0".to_owned()
            }
            "get" => match self.values.get(field("key")?) {
                Some(value) => format!("cmd=get_result rc=0 value={value}"),
                None => "cmd=get_result rc=-1 msg=key_not_found".to_owned(),
            },
            "publish_name" if self.names.contains_key(field("service")?) => {
                "cmd=publish_result rc=1 msg=key_already_present".to_owned()
            }
            "publish_name" => {
                self.names.insert(field("service")?.to_owned(), field("port")?.to_owned());
                "cmd=publish_result rc=0 info=ok".to_owned()
            }
            "unpublish_name" => match self.names.remove(field("service")?) {
                Some(_) => "cmd=unpublish_result rc=0 info=ok".to_owned(),
                None => "cmd=unpublish_result rc=1 msg=service_not_found".to_owned(),
            },
            "lookup_name" => match self.names.get(field("service")?) {
                Some(port) => format!("cmd=lookup_result rc=0 info=ok port={port}"),
                None => "cmd=lookup_result rc=1 msg=service_not_found".to_owned(),
            },
            "get_map" => format!("cmd=map rc=0 runs={}", map_word(&self.map)),
            "step" => {
                event = Some(Event::Step(rank, field("step")?.parse().map_err(|()| nonsense())?));
                "cmd=step_result rc=0".to_owned()
            }
            "smartmap" => {
                let request = field("request")?.parse().map_err(|_| nonsense())?;
                if request == Request::WithoutProvider && self.map.node_count() > 1 {
                    event = self.advice.take().map(Event::Advice);
                }
                let yes = self.smartmap.answer(rank, request);
                format!("cmd=smartmap_result rc={}", u8::from(!yes))
            }
            _ => return Err(nonsense()),
        };
        Ok(Answer { event, replies: vec![(rank, reply)] })
    }

    fn enter_barrier(&mut self, rank: Rank) -> Answer {
        let event = self.in_barrier.insert(rank).then_some(Event::Step(rank, Step::Barrier));
        if self.in_barrier.len() < self.map.size() as usize {
            return Answer { event, replies: vec![] };
        }
        let ranks = std::mem::take(&mut self.in_barrier).into_iter();
        Answer { event, replies: ranks.map(|rank| (rank, "cmd=barrier_out rc=0".to_owned())).collect() }
    }
}

/// Blocks of (first node, nodes, ranks a node) that cover every rank, because Intel MPI does not repeat a short list.
fn process_mapping(map: &RankMap) -> String {
    let mut text = "(vector".to_owned();
    let mut first = 0;
    for alike in map.runs().chunk_by(|one, next| one.ranks_a_node == next.ranks_a_node) {
        let nodes: u32 = alike.iter().map(|run| run.nodes).sum();
        text += &format!(",({first},{nodes},{})", alike[0].ranks_a_node);
        first += nodes;
    }
    text + ")"
}

#[cfg(test)]
mod tests {
    use super::*;
    use wire::{Nid, Run};

    /// Five ranks on nodes 7, 3 and 0; the last runs a second program.
    fn protocol() -> Protocol {
        let run = |first, ranks_a_node, program| Run { first: Nid(first), nodes: 1, ranks_a_node, program };
        Protocol::new("catamount".into(), vec![run(7, 2, 0), run(3, 2, 0), run(0, 1, 1)].try_into().unwrap())
    }

    fn ask(protocol: &mut Protocol, rank: u32, line: &str) -> String {
        let [(to, reply)] = protocol.handle(Rank(rank), line).unwrap().replies.try_into().unwrap();
        assert_eq!(to, Rank(rank));
        reply
    }

    #[test]
    fn ranks_learn_their_places() {
        let protocol = &mut protocol();
        let mapping = ask(protocol, 0, "cmd=get kvsname=catamount key=PMI_process_mapping");
        assert_eq!(mapping, "cmd=get_result rc=0 value=(vector,(0,2,2),(2,1,1))");
        assert_eq!(ask(protocol, 4, "cmd=get_appnum"), "cmd=appnum rc=0 appnum=1");
    }

    #[test]
    fn ranks_learn_the_name_of_their_job() {
        assert_eq!(ask(&mut protocol(), 0, "cmd=get_my_kvsname"), "cmd=my_kvsname rc=0 kvsname=catamount");
    }

    #[test]
    fn a_value_keeps_its_spaces_and_a_missing_one_fails_at_once() {
        let protocol = &mut protocol();
        assert!(ask(protocol, 1, "cmd=get kvsname=catamount key=k").contains("rc=-1"));
        ask(protocol, 0, "cmd=put kvsname=catamount key=k value=a key=b");
        assert_eq!(ask(protocol, 1, "cmd=get kvsname=catamount key=k"), "cmd=get_result rc=0 value=a key=b");
    }

    #[test]
    fn a_barrier_waits_for_every_rank_each_time() {
        let mut protocol = protocol();
        for _ in 0..2 {
            let released =
                [0, 0, 1, 2, 3, 4].map(|rank| protocol.handle(Rank(rank), "cmd=barrier_in").unwrap().replies.len());
            assert_eq!(released, [0, 0, 0, 0, 0, 5]);
        }
    }

    #[test]
    fn what_is_not_offered_is_named() {
        for (line, cause) in [
            ("cmd=init pmi_version=2 pmi_subversion=0", "PMI-2"),
            ("cmd=put key=k", "cmd=put key=k"),
            ("hello", "hello"),
        ] {
            assert!(protocol().handle(Rank(0), line).unwrap_err().contains(cause), "{line}");
        }
    }
}
