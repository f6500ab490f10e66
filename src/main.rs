//! The `holdall` command.

fn main() -> std::process::ExitCode {
    holdall::main(&holdall::Drivers::default())
}
