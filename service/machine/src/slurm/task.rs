//! A task's end of a [`Step`](super::Step): orders come on its standard input, and answers go to its standard output.
//!
//! Every task gets every order, as a length and then bytes. An answer is one line, because `srun` keeps the lines of
//! different tasks apart, and nothing else. It starts with words that every build can read, so a task of another build
//! is named rather than misunderstood.

use std::env;
use std::fmt::Write as _;
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;

/// Tells an answer from whatever a site's prolog prints.
const MARK: &str = "catamount-agent";

/// `slurmstepd` cuts a line after 1024 bytes. With two digits a byte, this leaves room for the first words.
pub const MAX_ANSWER: usize = 400;

/// An order holds an environment, and a few words for each host.
const MAX_ORDER: u32 = 256 << 20;

/// Slurm's name for this host, if this process is a task.
pub fn host_name() -> Option<String> {
    env::var("SLURMD_NODENAME").ok()
}

/// The address from which `srun` reached this host.
pub fn launcher_address() -> Option<Ipv4Addr> {
    env::var("SLURM_LAUNCH_NODE_IPADDR").ok()?.parse().ok()
}

/// Waits for the next order. There is none once the launcher has gone.
pub fn next_order() -> Option<Vec<u8>> {
    let (mut input, mut len) = (io::stdin().lock(), [0; size_of::<u32>()]);
    input.read_exact(&mut len).ok()?;
    let mut order = vec![0; Some(u32::from_be_bytes(len)).filter(|&len| len <= MAX_ORDER)? as usize];
    input.read_exact(&mut order).ok().map(|()| order)
}

pub(super) fn frame(order: &[u8]) -> Vec<u8> {
    [&(order.len() as u32).to_be_bytes(), order].concat()
}

/// What a task has said.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    /// Slurm's name for its host.
    pub host: String,
    /// One word that names its build.
    pub build: String,
    /// At most [`MAX_ANSWER`] bytes.
    pub bytes: Vec<u8>,
}

impl Answer {
    /// Sends it to the launcher.
    pub fn give(&self) -> io::Result<()> {
        io::stdout().write_all(self.line().as_bytes())
    }

    fn line(&self) -> String {
        let mut line = format!("{MARK} {} {} ", self.host, self.build);
        self.bytes.iter().for_each(|byte| _ = write!(line, "{byte:02x}"));
        line + "\n"
    }

    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_once(MARK)?.1.split_whitespace();
        let (host, build, digits) = (words.next()?.into(), words.next()?.into(), words.next()?);
        let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        Some(Self { host, build, bytes: digits.as_bytes().chunks(2).map(byte).collect::<Option<_>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_survives_a_label_and_other_lines_are_none() {
        let answer = Answer { host: "n1".into(), build: "0.1.0+abc".into(), bytes: vec![0, 10, 255] };
        assert_eq!(Answer::parse(&format!("3: {}", answer.line())), Some(answer));
        for line in ["Welcome to the cluster", "catamount-agent n1", "catamount-agent n1 b \u{e9}z"] {
            assert_eq!(Answer::parse(line), None);
        }
    }
}
