//! The command line: arguments in, text out.

mod logs;
mod run;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::Config;
use crate::pool::Drivers;
use crate::service::Error;

/// Provisions volumes on small Kubernetes nodes.
#[derive(Parser)]
#[command(name = "holdall", version)]
struct Arguments {
    /// The TOML file [default: /etc/holdall/config.toml, if it exists]
    #[arg(long, global = true, env = "HOLDALL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent until SIGTERM
    #[command(after_help = "Example:\n  holdall run --config /etc/holdall/config.toml")]
    Run,
}

/// The whole `holdall` program, with `drivers` for its pools. It sets up logging and signal handling.
pub fn main(drivers: &Drivers) -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    logs::install();
    let result =
        Config::load(config.as_deref()).map_err(Error::from).and_then(|config| match command {
            Command::Run => run::run(&config, drivers),
        });
    let Err(error) = result else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "holdall: {}", logs::printable(&error.to_string()));
    ExitCode::from(if matches!(error, Error::Config(_)) { 2 } else { 1 })
}
