//! The allocation that this process runs in, as the variables of `salloc`, `sbatch` and `srun` describe it.

use super::hostlist;
use std::env;

/// The hosts that Slurm has granted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    /// Slurm's number for the job.
    pub job: u32,
    /// The hosts, in Slurm's order.
    pub hosts: Vec<Host>,
    /// What `--cpus-per-task` asked for.
    pub cpus_a_task: Option<u32>,
    /// How many tasks the step has that this process is in; or 1 if it is in none.
    pub siblings: u32,
}

/// What an allocation has of one host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// Slurm's name for it.
    pub name: String,
    /// How many of its processors.
    pub cpus: u32,
    /// How many tasks Slurm would start on it, if the user asked for a number of tasks.
    pub tasks: Option<u32>,
    /// How many bytes of its memory, unless that is all.
    pub memory: Option<u64>,
}

/// A variable that does not describe an allocation.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidVariable {
    /// It is not set, though the job's number is.
    #[error("SLURM_JOB_ID is set, but {0} is not")]
    Missing(&'static str),
    /// It cannot be read, or disagrees with the list of hosts.
    #[error("{0} has the value '{1}', which does not describe an allocation")]
    Value(&'static str, String),
}

impl Allocation {
    /// The one that this process is in, if it is in any.
    pub fn from_environment() -> Result<Option<Self>, InvalidVariable> {
        Self::read(&|name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    fn read(variables: Variables<'_>) -> Result<Option<Self>, InvalidVariable> {
        let number = |name| optional(variables, name, |text| text.parse::<u32>().ok());
        let Some(job) = number("SLURM_JOB_ID")? else { return Ok(None) };
        let names = required(variables, "SLURM_JOB_NODELIST", hostlist::hosts)?;
        let counts = |text: &str| hostlist::counts(text, names.len());
        let cpus = required(variables, "SLURM_JOB_CPUS_PER_NODE", counts)?;
        // Within a step, what is said of tasks is about that step.
        let siblings = number("SLURM_STEP_NUM_TASKS")?;
        let asks_for_tasks =
            ["SLURM_NTASKS", "SLURM_NTASKS_PER_NODE"].into_iter().any(|name| variables(name).is_some());
        let tasks = variables("SLURM_TASKS_PER_NODE").filter(|_| asks_for_tasks && siblings.is_none());
        let tasks = tasks.and_then(|text| counts(&text));
        // Both are in MiB, and 0 is all that there is.
        let bytes = |name| number(name).map(|mib| mib.filter(|&mib| mib > 0).map(|mib| u64::from(mib) << 20));
        let (memory_a_host, memory_a_cpu) = (bytes("SLURM_MEM_PER_NODE")?, bytes("SLURM_MEM_PER_CPU")?);
        let host = |(index, (name, cpus)): (usize, (String, u32))| Host {
            name,
            cpus,
            tasks: tasks.as_ref().map(|tasks| tasks[index]),
            memory: memory_a_host.or(memory_a_cpu.map(|each| each.saturating_mul(cpus.into()))),
        };
        Ok(Some(Self {
            job,
            hosts: names.into_iter().zip(cpus).enumerate().map(host).collect(),
            cpus_a_task: number("SLURM_CPUS_PER_TASK")?.filter(|&cpus| cpus > 0 && siblings.is_none()),
            siblings: siblings.unwrap_or(1),
        }))
    }
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn optional<T>(
    variables: Variables<'_>,
    name: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, InvalidVariable> {
    let text = variables(name).filter(|text| !text.is_empty());
    text.map(|text| parse(&text).ok_or(InvalidVariable::Value(name, text))).transpose()
}

fn required<T>(
    variables: Variables<'_>,
    name: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T, InvalidVariable> {
    optional(variables, name, parse)?.ok_or(InvalidVariable::Missing(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNEVEN: &str = "JOB_ID=7 JOB_NODELIST=a[1-2],b JOB_CPUS_PER_NODE=4(x2),2 TASKS_PER_NODE=2(x2),1";

    fn read(settings: &str) -> Result<Option<Allocation>, InvalidVariable> {
        Allocation::read(&|name| {
            let prefix = format!("{}=", name.strip_prefix("SLURM_")?);
            settings.rsplit(' ').find_map(|setting| setting.strip_prefix(&prefix)).map(String::from)
        })
    }

    fn each<T>(more: &str, field: impl Fn(Host) -> T) -> Vec<T> {
        read(&format!("{UNEVEN} {more}")).unwrap().unwrap().hosts.into_iter().map(field).collect()
    }

    #[test]
    fn each_host_has_its_own_processors_and_memory() {
        assert_eq!(each("", |host| format!("{}:{}", host.name, host.cpus)), ["a1:4", "a2:4", "b:2"]);
        assert_eq!(each("MEM_PER_CPU=512", |host| host.memory), [2 << 30, 2 << 30, 1 << 30].map(Some));
        assert_eq!(each("MEM_PER_NODE=100", |host| host.memory), [Some(100 << 20); 3]);
        assert_eq!(each("MEM_PER_NODE=0", |host| host.memory), [None; 3]);
    }

    #[test]
    fn tasks_count_only_if_the_allocation_asked_for_them() {
        assert_eq!(each("", |host| host.tasks), [None; 3]);
        assert_eq!(each("NTASKS=5", |host| host.tasks), [2, 2, 1].map(Some));
        assert_eq!(each("NTASKS=1 STEP_NUM_TASKS=1", |host| host.tasks), [None; 3]);
    }

    #[test]
    fn what_is_left_of_an_allocation_is_named() {
        assert_eq!(read("JOB_NODELIST=a"), Ok(None));
        assert_eq!(read("JOB_ID="), Ok(None));
        assert_eq!(read("JOB_ID=7"), Err(InvalidVariable::Missing("SLURM_JOB_NODELIST")));
        let disagreeing = read(&format!("{UNEVEN} JOB_CPUS_PER_NODE=4"));
        assert_eq!(disagreeing, Err(InvalidVariable::Value("SLURM_JOB_CPUS_PER_NODE", "4".into())));
    }
}
