//! The compiler for programs that use OpenSHMEM or Portals.

fn main() -> std::process::ExitCode {
    catamount::kit::main()
}
