//! Slurm's variables that are true of yod's own host or task, and would mislead a rank elsewhere.

use crate::yod::options::Options;
use crate::yod::services::Brief;
use std::env;
use std::os::unix::ffi::OsStringExt;
use wire::job::Variable;

/// Ranks get these as Slurm has set them on their own host.
const OF_A_HOST: [&str; 9] = [
    "SLURMD_NODENAME",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GPUS_ON_NODE",
    "SLURM_TOPOLOGY_ADDR",
    "SLURM_TOPOLOGY_ADDR_PATTERN",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "GPU_DEVICE_ORDINAL",
];

/// Ranks get none whose name starts with one of these. Each would take itself for task 0.
const OF_A_TASK: [&str; 9] = [
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_NODEID",
    "SLURM_GTIDS",
    "SLURM_TASK_PID",
    "SLURM_STEP",
    "SLURM_CPU_BIND",
    "SLURM_SRUN_COMM_",
    "SLURM_LAUNCH_NODE_",
];

/// `brief` without those that yod has inherited.
pub fn without_ours(brief: &Brief, options: &Options) -> Brief {
    let mut brief = brief.clone();
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| OF_A_HOST.contains(&&**name) || OF_A_TASK.iter().any(|it| name.starts_with(it))) {
        brief.environment.remove(&name);
    }
    brief.environment.set(options.setenv.iter().cloned());
    brief
}

/// The values that this agent's host has.
pub fn of_this_host() -> impl Iterator<Item = Variable> {
    OF_A_HOST.into_iter().filter_map(|name| Some(Variable::text(name, env::var_os(name)?.into_vec())))
}
