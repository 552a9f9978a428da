//! The standing machine's command.

fn main() -> std::process::ExitCode {
    catamount::cnw::main()
}
