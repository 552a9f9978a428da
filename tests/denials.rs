//! When a job fails after a rank was denied memory or a system call, yod says so, and what would help.

use crate::support::{Outcome, Yod, c};

fn deny(options: &str, words: &str) -> Outcome {
    Yod::new(&format!("-sz 2 {options}")).arg(c("denied")).args(words.split(' ')).run()
}

#[test]
fn a_shortage_names_the_rank_the_request_and_the_option_that_helps() {
    deny("-mem 256M", "malloc").assert_failure(4, &["rank 1 (node 0)", "it was refused 60", "raise -mem"]);
    deny("-heap 64M", "malloc").assert_failure(4, &["rank 1 (node 0)", "it was refused 60", "raise -heap"]);
    deny("-heap 64M -os linux", "malloc").assert_failure(4, &["it was refused 60", "raise -heap"]);
    // Shared memory is no part of the heap.
    deny("-heap 32M -mem 256M", "shm").assert_failure(4, &["it was refused 60", "raise -mem"]);
}

#[test]
fn a_missing_call_is_named_even_if_another_rank_fails() {
    deny("", "call peer").assert_failure(4, &["rank 0 (node 0) exited", "rank 1 called msgget"]);
}
