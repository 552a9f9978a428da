//! A map that the program has given a logical interface. The engine knows only the job's own ranks.

use engine::ANY;

/// Both ways between the program's ranks and the job's.
pub struct Map {
    to_job: Vec<u32>,
    /// [`ANY`] for a process that the program has left out.
    from_job: Vec<u32>,
}

impl Map {
    /// The map in which the program's rank `n` is `to_job[n]` of a job of `size`, unless that is the job's own.
    pub fn new(to_job: Vec<u32>, size: u32) -> Option<Self> {
        if to_job.iter().copied().eq(0..size) {
            return None;
        }
        let mut from_job = vec![ANY; size as usize];
        for (rank, &in_job) in to_job.iter().enumerate().rev() {
            from_job[in_job as usize] = rank as u32;
        }
        Some(Self { to_job, from_job })
    }

    pub fn size(&self) -> u32 {
        self.to_job.len() as u32
    }

    /// The job's name for the program's `rank`.
    pub fn in_job(&self, rank: u32) -> Option<u32> {
        if rank == ANY { Some(ANY) } else { self.to_job.get(rank as usize).copied() }
    }

    /// The program's name for the job's `rank`: the lowest, if it has several.
    pub fn in_program(&self, rank: u32) -> u32 {
        self.from_job.get(rank as usize).copied().unwrap_or(ANY)
    }
}
