//! The PMI-1 wire protocol, as Flux's RFC 13 describes it: lines of `key=value` words. It does no I/O.

use crate::Event;
use crate::exchange::{Answer, Question};
use std::collections::{BTreeSet, HashMap};
use wire::runtime::{MAX_KEY, MAX_NAME, MAX_VALUE, Step, field as word, map_word};
use wire::{Rank, RankMap};

/// A client may read a whole reply into as many bytes as the longest value, and the reply's other words need some.
const MAX_MAPPING: usize = MAX_VALUE - 64;

/// What a request leads to.
#[derive(Debug, PartialEq, Eq)]
pub enum Need {
    /// This reply, at once.
    Reply(String),
    /// A question for yod, and then a reply if the request has one.
    Ask(Question, Option<Wording>),
    /// All ranks of this host are in the barrier, and have put this since the last.
    Barrier(Vec<u8>),
}

impl Need {
    /// yod must hear of `event`, and the rank gets no reply.
    pub fn tell(event: Event) -> Self {
        Self::Ask(Question::Tell(event), None)
    }

    fn ask(question: Question, yes: &'static str, no: &'static str) -> Self {
        Self::Ask(question, Some(Wording { yes, no }))
    }

    fn confirm(event: Event, reply: &'static str) -> Self {
        Self::ask(Question::Tell(event), reply, reply)
    }
}

/// How to put yod's answer to a rank.
#[derive(Debug, PartialEq, Eq)]
pub struct Wording {
    /// What comes before the answer's own text.
    yes: &'static str,
    no: &'static str,
}

impl Wording {
    /// The reply.
    pub fn of(&self, answer: Answer) -> String {
        answer.map_or(self.no.to_owned(), |text| format!("{}{}", self.yes, String::from_utf8_lossy(&text)))
    }
}

/// The state that the ranks of a host share.
pub struct Protocol {
    /// Differs from every other job's, because MPICH 5 names its shared memory after it.
    name: String,
    map: RankMap,
    /// How many ranks this host has.
    clients: usize,
    values: HashMap<String, String>,
    /// What the other hosts will learn at the next barrier: a line for each put, with a space after the key.
    puts: String,
    in_barrier: BTreeSet<Rank>,
}

impl Protocol {
    /// The state before the first request.
    pub fn new(name: String, map: RankMap, clients: usize) -> Self {
        // A hundred uneven hosts make it too long. Without it, MPICH tells the nodes apart by their host names.
        let mapping = Some(process_mapping(&map)).filter(|mapping| mapping.len() <= MAX_MAPPING);
        let values = HashMap::from_iter(mapping.map(|mapping| ("PMI_process_mapping".to_owned(), mapping)));
        Self { name, map, clients, values, puts: String::new(), in_barrier: BTreeSet::new() }
    }

    /// Takes in one line. The error describes a line that makes no sense, or that asks for what we do not offer.
    pub fn handle(&mut self, rank: Rank, line: &str) -> Result<Vec<Need>, String> {
        let nonsense = || format!("{:?}", line.chars().take(60).collect::<String>());
        let field = |name| word(line, name).ok_or_else(nonsense);
        if word(line, "mcmd") == Some("spawn") {
            return Ok(vec![Need::tell(Event::refused_spawn(rank))]);
        }
        Ok(vec![match field("cmd")? {
            "init" if field("pmi_version")? == "1" => {
                Need::confirm(Event::Initialised(rank), "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0")
            }
            "init" => return Err("a request for PMI-2, which is not supported,".to_owned()),
            "finalize" => Need::confirm(Event::Finalised(rank), "cmd=finalize_ack rc=0"),
            "abort" => {
                let code = word(line, "exitcode").and_then(|code| code.parse().ok()).unwrap_or(1);
                // MPICH has printed its message already.
                Need::tell(Event::Aborted { rank, code, text: String::new() })
            }
            "barrier_in" => return Ok(self.enter_barrier(rank)),
            "get_maxes" => Need::Reply(format!(
                "cmd=maxes rc=0 kvsname_max={MAX_NAME} keylen_max={MAX_KEY} vallen_max={MAX_VALUE}"
            )),
            "get_appnum" => {
                Need::Reply(format!("cmd=appnum rc=0 appnum={}", self.map.node_of(rank).map_or(0, |node| node.program)))
            }
            "get_universe_size" => Need::Reply(format!("cmd=universe_size rc=0 size={}", self.map.size())),
            "get_my_kvsname" => Need::Reply(format!("cmd=my_kvsname rc=0 kvsname={}", self.name)),
            "put" => {
                // The value is the rest of the line, and may hold spaces.
                let (words, value) = line.split_once(" value=").ok_or_else(nonsense)?;
                let key = word(words, "key").ok_or_else(nonsense)?;
                self.values.insert(key.to_owned(), value.to_owned());
                self.puts.extend([key, " ", value, "\n"]);
                Need::Reply("cmd=put_result rc=0".to_owned())
            }
            "get" => Need::Reply(match self.values.get(field("key")?) {
                Some(value) => format!("cmd=get_result rc=0 value={value}"),
                None => "cmd=get_result rc=-1 msg=key_not_found".to_owned(),
            }),
            "publish_name" => Need::ask(
                Question::Publish(field("service")?.to_owned(), field("port")?.to_owned()),
                "cmd=publish_result rc=0 info=ok",
                "cmd=publish_result rc=1 msg=key_already_present",
            ),
            "unpublish_name" => Need::ask(
                Question::Unpublish(field("service")?.to_owned()),
                "cmd=unpublish_result rc=0 info=ok",
                "cmd=unpublish_result rc=1 msg=service_not_found",
            ),
            "lookup_name" => Need::ask(
                Question::Lookup(field("service")?.to_owned()),
                "cmd=lookup_result rc=0 info=ok port=",
                "cmd=lookup_result rc=1 msg=service_not_found",
            ),
            "get_map" => Need::Reply(format!("cmd=map rc=0 runs={}", map_word(&self.map))),
            "step" => Need::confirm(
                Event::Step(rank, field("step")?.parse().map_err(|()| nonsense())?),
                "cmd=step_result rc=0",
            ),
            "smartmap" => Need::ask(
                Question::Smartmap(rank, field("request")?.parse().map_err(|_| nonsense())?),
                "cmd=smartmap_result rc=0",
                "cmd=smartmap_result rc=1",
            ),
            _ => return Err(nonsense()),
        }])
    }

    fn enter_barrier(&mut self, rank: Rank) -> Vec<Need> {
        if !self.in_barrier.insert(rank) {
            return Vec::new();
        }
        let all_here = (self.in_barrier.len() == self.clients).then(|| std::mem::take(&mut self.puts).into_bytes());
        [Need::tell(Event::Step(rank, Step::Barrier))].into_iter().chain(all_here.map(Need::Barrier)).collect()
    }

    /// Stores what all hosts brought to the barrier, and returns the reply for each rank.
    pub fn leave_barrier(&mut self, puts: &[u8]) -> &'static str {
        let puts = String::from_utf8_lossy(puts);
        let pairs = puts.split('\n').filter_map(|put| put.split_once(' '));
        self.values.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        self.in_barrier.clear();
        "cmd=barrier_out rc=0"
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
        Protocol::new("catamount".into(), vec![run(7, 2, 0), run(3, 2, 0), run(0, 1, 1)].try_into().unwrap(), 5)
    }

    fn ask(protocol: &mut Protocol, rank: u32, line: &str) -> String {
        let Ok([Need::Reply(reply)]) = <[_; 1]>::try_from(protocol.handle(Rank(rank), line).unwrap()) else { panic!() };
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
    fn a_mapping_that_a_client_would_cut_short_is_withheld() {
        let run = |first| Run { first: Nid(first), nodes: 1, ranks_a_node: 1 + first % 2, program: 0 };
        let protocol = &mut Protocol::new("job".into(), Vec::from_iter((0..200).map(run)).try_into().unwrap(), 1);
        assert!(ask(protocol, 0, "cmd=get kvsname=job key=PMI_process_mapping").contains("rc=-1"));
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
            let needs = [0, 0, 1, 2, 3, 4].map(|rank| protocol.handle(Rank(rank), "cmd=barrier_in").unwrap());
            assert_eq!(needs.each_ref().map(Vec::len), [1, 0, 1, 1, 1, 2]);
            assert_eq!(needs[5], [Need::tell(Event::Step(Rank(4), Step::Barrier)), Need::Barrier(vec![])]);
            protocol.leave_barrier(&[]);
        }
    }

    #[test]
    fn a_barrier_carries_each_put_to_the_other_hosts_once() {
        let [mut here, mut there] = [(); 2].map(|()| Protocol { clients: 1, ..protocol() });
        ask(&mut here, 4, "cmd=put kvsname=catamount key=k value=a b");
        ask(&mut here, 4, "cmd=put kvsname=catamount key=empty value=");
        let Some(Need::Barrier(puts)) = here.handle(Rank(4), "cmd=barrier_in").unwrap().pop() else { panic!() };
        here.leave_barrier(&puts);
        there.leave_barrier(&puts);
        assert_eq!(ask(&mut there, 0, "cmd=get kvsname=catamount key=k"), "cmd=get_result rc=0 value=a b");
        assert_eq!(ask(&mut there, 0, "cmd=get kvsname=catamount key=empty"), "cmd=get_result rc=0 value=");
        assert_eq!(here.handle(Rank(4), "cmd=barrier_in").unwrap().pop(), Some(Need::Barrier(vec![])));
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
