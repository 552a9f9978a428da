//! The launcher.

fn main() -> std::process::ExitCode {
    catamount::yod::main()
}
