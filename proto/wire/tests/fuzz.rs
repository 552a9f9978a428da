//! Fuzzing of the decoders. Messages are grown a byte at a time under the decoder's own guidance, so every variant is
//! reached, those added later too. `FUZZ_RUNS` says how many to grow of each type.

use oorandom::Rand32;
use std::collections::HashSet;
use std::{fmt::Debug, str::FromStr};
use wire::io::{Notice, Request, Surveyed};
use wire::{Rank, RankMap, VERSION, control, decode, encode, hosted, runtime, smartmap};

/// A message that has grown this long without ending is given up.
const LONGEST: usize = 400;

fn runs() -> u64 {
    std::env::var("FUZZ_RUNS").map_or(3000, |runs| runs.parse().unwrap())
}

/// Some bytes: mostly a small number, as tags and lengths are, and sometimes one of the largest.
fn token(random: &mut Rand32) -> Vec<u8> {
    match random.rand_range(0..20) {
        0..10 => vec![random.rand_range(0..3) as u8],
        10..16 => vec![random.rand_range(0..32) as u8],
        16 => vec![0xff, 0xff, 0xff, 0xff, 0x0f],
        17 => [vec![0xff; 9], vec![1]].concat(),
        _ => vec![random.rand_u32() as u8],
    }
}

/// Adds tokens, and takes back those that `parse` refuses, until it has a whole message. Returns that, encoded.
fn grow(random: &mut Rand32, parse: impl Fn(&[u8]) -> postcard::Result<usize>) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    for _ in 0..LONGEST {
        let before = body.len();
        body.extend(token(random));
        match parse(&body) {
            Ok(unused) => return Some([&[VERSION], &body[..body.len() - unused]].concat()),
            Err(postcard::Error::DeserializeUnexpectedEnd) => {}
            Err(_) => body.truncate(before),
        }
    }
    None
}

/// Grows messages of a type, and damages them. Whatever decodes must survive another round, and `$inspect`.
macro_rules! fuzz {
    ($type:ty, $inspect:expr) => {{
        let (mut random, mut grown) = (Rand32::new(1), HashSet::new());
        for _ in 0..runs() {
            let parse = |body: &[u8]| postcard::take_from_bytes::<$type>(body).map(|(_, rest)| rest.len());
            let Some(mut bytes) = grow(&mut random, parse) else { continue };
            assert!(decode::<$type>(&bytes).is_ok() && decode::<$type>(&bytes[..bytes.len() - 1]).is_err());
            grown.insert(bytes.clone());
            for _ in 0..4 {
                if let Ok(message) = decode::<$type>(&bytes) {
                    assert_eq!(decode::<$type>(&encode(&message)).as_ref(), Ok(&message));
                    $inspect(&message, &bytes[..]);
                }
                let at = random.rand_range(0..bytes.len() as u32) as usize;
                bytes.splice(at..=at, token(&mut random));
            }
        }
        assert!(grown.len() as u64 > runs().min(3000) / 50, "only {} messages were grown", grown.len());
    }};
}

fn look_up(map: &RankMap) {
    for rank in [0, map.size() / 2, map.size() - 1] {
        let node = map.node_of(Rank(rank)).unwrap();
        assert!(node.ranks().next() <= Some(Rank(rank)) && rank - node.first.0 < node.count);
        assert_eq!((map.node(node.nid), map.node_at(node.index)), (Some(node), Some(node)));
    }
}

#[test]
fn control_messages() {
    let mut jobs = 0;
    fuzz!(control::Message, |message: &control::Message, _| {
        if let control::Message::Load(job) = message {
            look_up(&job.map);
            let node = job.map.node_at(job.map.node_count() - 1).unwrap();
            job.environment.iter().for_each(|variable| drop(variable.value_for(node, node.first)));
            job.programs.iter().for_each(|program| program.arguments().for_each(drop));
            jobs += 1;
        }
    });
    assert!(jobs > 0);
}

#[test]
fn rank_maps() {
    fuzz!(RankMap, |map, _| look_up(map));
}

#[test]
fn requests_to_iod() {
    fuzz!(Request, |_, _| {});
}

#[test]
fn notices_from_iod() {
    fuzz!(Notice, |_, bytes: &[u8]| assert!(Surveyed::all_in(&bytes[1..]).count() < bytes.len()));
}

#[test]
fn what_a_linux_node_tells_its_ranks() {
    fuzz!(hosted::Setup, |setup: &hosted::Setup, _| look_up(&setup.map));
}

/// Whether `text` is a `T`. If so, it must still be the same once written out.
fn reads_back<T: FromStr + ToString + PartialEq + Debug>(text: &str) -> bool {
    text.parse::<T>().inspect(|value| assert_eq!(value.to_string().parse().ok().as_ref(), Some(value))).is_ok()
}

#[test]
fn words_from_ranks_and_variables() {
    const FIELDS: [&str; 16] = [
        "0",
        "1",
        "0",
        "1",
        "0",
        "1",
        "1",
        "3",
        "",
        "-1",
        "4294967295",
        "18446744073709551615",
        "é",
        "exit",
        "join",
        "+1",
    ];
    let (mut random, mut accepted) = (Rand32::new(1), [0; 5]);
    for _ in 0..20 * runs() {
        let (count, separator) = (random.rand_range(1..9), [",", ":"][random.rand_range(0..2) as usize]);
        let fields: Vec<_> = (0..count).map(|_| FIELDS[random.rand_u32() as usize % FIELDS.len()]).collect();
        let text = &fields.join(separator);
        let verdicts = [
            reads_back::<runtime::Step>(text),
            reads_back::<smartmap::Launch>(text),
            reads_back::<smartmap::Request>(text),
            reads_back::<hosted::Launch>(text),
            runtime::parse_map(text).inspect(look_up).is_some(),
        ];
        accepted.iter_mut().zip(verdicts).for_each(|(count, verdict)| *count += u32::from(verdict));
    }
    assert!(!accepted.contains(&0), "{accepted:?}");
}
