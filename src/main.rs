//! The `holdall` command.

/// musl's own maps and unmaps pages all the time, which took a fifth of the agent's CPU.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> std::process::ExitCode {
    holdall::main(&holdall::Drivers::default())
}
