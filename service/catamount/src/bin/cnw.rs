//! The standing machine's command.

/// So that `cnw simulate` can measure its nodes' memory.
#[global_allocator]
static ALLOCATOR: simulator::Counting = simulator::Counting;

fn main() -> std::process::ExitCode {
    catamount::cnw::main()
}
