//! Starting the agents through `srun`, and hearing from each of them.

use super::cancellation;
use super::hub::Input;
use super::placement::OPT_OUT;
use super::protocol::{self, AGENT_ARGUMENT, Answer, Order, Post, START_LIMIT};
use crate::yod::error::{Context, Error, status};
use crate::yod::signals;
use machine::slurm::{self, Step, task};
use std::collections::HashMap;
use std::env;
use std::io::ErrorKind;
use std::path::{self, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

/// How long Slurm may take to start a step, which includes the site's prolog.
const SLURM_LIMIT: Duration = Duration::from_secs(600);

/// How long agents that have been sent away may take to go, and Slurm to say what went wrong.
const DISMISSAL_LIMIT: Duration = Duration::from_secs(3);

/// How long a [`sweep`] may take.
const SWEEP_LIMIT: Duration = Duration::from_secs(10);

const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// Has new agents remove what killed ones have left at `posts` of the job with `token`, if the allocation still stands.
pub fn sweep(posts: &[Post], token: u64) {
    if let Ok(muster) = Muster::start(posts, "clean-up", mpsc::channel()) {
        muster.order(&Order::Sweep(token));
        muster.wait_for_end(SWEEP_LIMIT);
    }
}

/// Agents that are starting.
pub struct Muster<'a> {
    /// Their step.
    pub step: Step,
    /// What happens to it.
    pub inputs: Receiver<Input>,
    posts: &'a [Post],
    program: PathBuf,
    has_begun: bool,
}

impl<'a> Muster<'a> {
    /// Has Slurm start an agent for each of `posts`, in a step called `name`.
    pub fn start(
        posts: &'a [Post],
        name: &str,
        (sender, inputs): (Sender<Input>, Receiver<Input>),
    ) -> Result<Self, Error> {
        let chosen = env::var_os("YOD_AGENT").filter(|path| !path.is_empty());
        let program = chosen.map_or_else(env::current_exe, path::absolute).cannot("find yod's own file")?;
        let hosts = posts.iter().map(|post| post.host.as_str());
        let on_event = move |event| _ = sender.send(Input::Step(event));
        match Step::start(hosts, name, Command::new(&program).arg(AGENT_ARGUMENT), on_event) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::launcher(format_args!("SLURM_JOB_ID is set, but srun was not found on PATH; {OPT_OUT}")))
            }
            started => Ok(Self { step: started.cannot("run srun")?, inputs, posts, program, has_begun: false }),
        }
    }

    /// Sends `order` to every agent.
    pub fn order(&self, order: &Order) {
        self.step.order(&wire::encode(order));
    }

    /// Waits for the answer of each agent that `pick` takes, and returns them in the order of the posts.
    pub fn hear<T>(&mut self, pick: impl Fn(Answer) -> Option<T>) -> Result<Vec<T>, Error> {
        let mut awaited: HashMap<_, _> = self.posts.iter().map(|post| post.host.as_str()).zip(0..).collect();
        let mut answers: Vec<_> = self.posts.iter().map(|_| None).collect();
        let mut deadline = Instant::now() + if self.has_begun { START_LIMIT } else { SLURM_LIMIT };
        while !awaited.is_empty() {
            if let Some(signal) = signals::first() {
                let message = format!("the job was ended by {}", signals::name(signal));
                return Err(self.dismiss(Error::new(status::signaled(signal), message)));
            }
            match self.inputs.recv_timeout(SIGNAL_POLL) {
                Ok(Input::Step(slurm::Event::Answer(answer))) => {
                    (self.has_begun, deadline) = (true, Instant::now() + START_LIMIT);
                    let picked = pick(self.open(&answer).map_err(|error| self.dismiss(error))?);
                    if picked.is_some()
                        && let Some(index) = awaited.remove(answer.host.as_str())
                    {
                        answers[index] = picked;
                    }
                }
                Ok(Input::Step(slurm::Event::TasksEnded { hosts, how })) => return Err(self.not_started(&hosts, &how)),
                Ok(Input::Step(slurm::Event::Cancelled(why))) => {
                    return Err(self.dismiss(cancellation::explain(&why, None)));
                }
                Ok(Input::Step(slurm::Event::Ended)) => {
                    let advice = if self.has_begun { "" } else { "; if the allocation is over, unset SLURM_JOB_ID" };
                    return Err(Error::launcher(format_args!("srun failed{}{advice}", self.remarks())));
                }
                Err(_) if Instant::now() > deadline => {
                    let host = &self.posts[awaited.into_values().min().unwrap_or(0)].host;
                    let message = format!("the agent on host {host} did not start in time{}", self.remarks());
                    return Err(self.dismiss(Error::launcher(message)));
                }
                Ok(_) | Err(_) => {}
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    /// Sends the agents away with the status of `error`, and returns that.
    pub fn dismiss(&self, error: Error) -> Error {
        self.order(&Order::Exit(error.status));
        self.wait_for_end(if self.has_begun { DISMISSAL_LIMIT } else { DISMISSAL_LIMIT / 4 });
        error
    }

    fn wait_for_end(&self, limit: Duration) {
        let deadline = Instant::now() + limit;
        while let Ok(input) = self.inputs.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            && !matches!(input, Input::Step(slurm::Event::Ended))
        {}
    }

    fn open(&self, task::Answer { host, build, bytes }: &task::Answer) -> Result<Answer, Error> {
        if *build != protocol::build() {
            return Err(Error::launcher(format_args!(
                "{} on host {host} is build {build}, and this yod is build {}; install the same on every host",
                self.program.display(),
                protocol::build()
            )));
        }
        match wire::decode(bytes).cannot(format_args!("understand the agent on host {host}"))? {
            Answer::Failed(cause) => Err(Error::launcher(format_args!("host {host} cannot run the job: {cause}"))),
            answer => Ok(answer),
        }
    }

    fn not_started(&self, hosts: &[String], how: &str) -> Error {
        self.dismiss(Error::launcher(""));
        let (host, program) = (&hosts[0], self.program.display());
        let remarks = self.step.remarks().into_iter().find(|line| !line.starts_with("srun: "));
        Error::launcher(format_args!(
            "the agent on host {host} did not start: {}; every host needs this yod as {program}, or as YOD_AGENT",
            remarks.as_deref().unwrap_or(how)
        ))
    }

    /// The first of Slurm's errors, which causes the others, or else its last words.
    fn remarks(&self) -> String {
        let remarks = self.step.remarks();
        let error = remarks.iter().find_map(|line| Some(line.split_once("error: ")?.1));
        error.or(remarks.last().map(String::as_str)).map(|words| format!(": {words}")).unwrap_or_default()
    }
}
