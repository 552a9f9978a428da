//! The simulated job: its description, its program's file, and what its ranks write.

use crate::network::Line;
use crate::{Payloads, Setup, YOD};
use link::Channel;
use oorandom::Rand64;
use std::time::Duration;
use wire::control::{Oversight, Watch};
use wire::io::{BLOCK, Block, Version};
use wire::job::{self, Job, Resources, Variable};
use wire::{JobId, Nid, Rank, RankMap};

pub const JOB: JobId = JobId(1);

/// As yod has it for nodes on other hosts.
const WATCH: Watch = Watch { silence: Duration::from_secs(30), abandons: true };

/// The bytes of the environment, which is most of a job's description.
const ENVIRONMENT: usize = 4096;

/// The job that runs on `map`.
pub fn describe(map: RankMap, size: u64) -> Job {
    let path = b"/home/user/a.out";
    Job {
        id: JOB,
        token: 1,
        map,
        programs: vec![job::Program::new(path.to_vec().into(), [&path[..]])],
        environment: vec![Variable::text("ALL", [b'.'; ENVIRONMENT])],
        directory: b"/home/user".to_vec().into(),
        scratch: b"/tmp/yod".to_vec().into(),
        user: Default::default(),
        resources: Resources { cores: 1, heap: None, stack: 16 << 20, image: size, small_pages: false },
        portals: Default::default(),
        crowded: None,
        network: None,
        debugging: Default::default(),
        oversight: Oversight { details: false, watch: Some(WATCH) },
        iod: YOD,
        own_iod: false,
        unix_time: 0,
    }
}

/// What `rank` writes.
pub fn line(rank: Rank) -> String {
    format!("Hello from rank {:10}\n", rank.0)
}

/// A block's contents, as they travel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Data<'a> {
    Bytes(&'a [u8]),
    /// The block's index, and the [ballast](crate::parcel) that makes that as long as the block.
    Reference(u32, u64),
}

/// The program's file.
pub struct Program {
    version: Version,
    /// Its contents, unless they pass by reference.
    bytes: Option<Vec<u8>>,
}

impl Program {
    pub fn new(setup: &Setup) -> Self {
        let mut random = Rand64::new(setup.seed.into());
        let bytes = || (0..setup.program).map(|_| random.rand_u64() as u8).collect();
        let bytes = (setup.payloads == Payloads::Real).then(bytes);
        Self { version: Version { size: setup.program, ..Version::default() }, bytes }
    }

    pub fn blocks(&self) -> u64 {
        self.version.size.div_ceil(BLOCK)
    }

    pub fn block(&self, index: u64) -> Block {
        Block { version: self.version, index }
    }

    /// What `block` holds, if the file has it.
    pub fn read(&self, block: &Block) -> Option<Data<'_>> {
        let (offset, len) = block.span().filter(|_| block.version == self.version)?;
        Some(match &self.bytes {
            Some(bytes) => Data::Bytes(&bytes[offset as usize..][..len as usize]),
            None => Data::Reference(block.index as u32, len.saturating_sub(size_of::<u32>() as u64)),
        })
    }

    /// The relay's message in `bytes`, which came with `ballast`, and its data.
    pub fn decode<'a>(&self, bytes: &'a [u8], ballast: u64) -> Option<(relay::Message, Option<Data<'a>>)> {
        let (message, rest) = relay::Message::decode(bytes)?;
        let data = match self.bytes {
            Some(_) => (!rest.is_empty()).then_some(Data::Bytes(rest)),
            None => rest.try_into().ok().map(|index| Data::Reference(u32::from_le_bytes(index), ballast)),
        };
        Some((message, data))
    }
}

/// Sends a message of the relay's.
pub fn send(line: Line<'_>, to: Nid, message: &relay::Message, data: Option<Data<'_>>) {
    let (rest, ballast): (&[u8], _) = match data {
        None => (&[], 0),
        Some(Data::Bytes(bytes)) => (bytes, 0),
        Some(Data::Reference(index, ballast)) => (&index.to_le_bytes(), ballast),
    };
    let mut bytes = message.encode(rest.len());
    bytes.extend_from_slice(rest);
    line.send(to, Channel::Io, bytes, ballast);
}
