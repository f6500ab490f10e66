//! The command line: arguments in, text out.

mod apply;
mod check;
mod delete;
mod describe;
mod export;
mod get;
mod import;
mod input;
mod logs;
mod manifests;
mod migrate;
mod output;
mod path;
mod progress;
mod recover;
mod rows;
mod run;
mod session;
mod store;
mod target;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::Config;
use crate::pool::Drivers;
use crate::service;
use crate::store::StoreError;
use output::note;
use session::Context;

/// Provisions volumes on small Kubernetes nodes, or with no cluster at all.
#[derive(Parser)]
#[command(name = "holdall", version, after_help = "Example:\n  holdall apply -f claim.yaml")]
struct Arguments {
    #[arg(long, global = true, env = "HOLDALL_CONFIG", value_name = "FILE", display_order = 99)]
    #[arg(help = "The TOML file; with none, /etc/holdall/config.toml if it exists")]
    config: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent: in a cluster if the config has a cluster table, and otherwise standalone
    #[command(after_help = "Example:\n  holdall run --config /etc/holdall/config.toml")]
    Run,
    /// Store claims, volumes and classes, provision the claims, and print their paths (standalone)
    #[command(after_help = "Example:\n  holdall apply -f claim.yaml")]
    Apply(apply::Arguments),
    /// Delete objects and reclaim their storage
    #[command(
        after_help = "Examples:\n  holdall delete claim db\n  holdall delete -f claim.yaml\n  holdall delete pool ssd --lost"
    )]
    Delete(delete::Arguments),
    /// List claims, volumes, classes, pools, events, orphans or trash
    #[command(
        after_help = "Examples:\n  holdall get claims -A\n  holdall get pv -l tier=fast -o yaml"
    )]
    Get(get::Arguments),
    /// Show one object in full, with its events and why it is waiting
    #[command(after_help = "Example:\n  holdall describe claim db")]
    Describe(describe::Arguments),
    /// Print a claim's directory, ready for use
    #[command(after_help = "Example:\n  podman run -v \"$(holdall path db)\":/data busybox")]
    Path(target::OneClaim),
    /// Publish orphans, or a volume in the trash, for their claims to find again
    #[command(
        after_help = "Examples:\n  holdall recover --all --dry-run\n  holdall recover pvc-1234 --claim default/db"
    )]
    Recover(recover::Arguments),
    /// Write a claim's volume to stdout as a tar stream
    #[command(after_help = "Example:\n  holdall export db > db.tar")]
    Export(target::OneClaim),
    /// Make a volume of the tar stream on stdin, reserved for a claim
    #[command(after_help = "Example:\n  holdall import --claim default/db < db.tar")]
    Import(import::Arguments),
    /// Check the config, the store, the pools and the cluster, and say what to fix
    #[command(after_help = "Example:\n  holdall check -o json")]
    Check(check::Arguments),
    /// Print the manifest that installs holdall in a cluster with this config
    #[command(
        after_help = "Example:\n  holdall manifests --config config.toml | kubectl apply -f -"
    )]
    Manifests(manifests::Arguments),
    /// Read local-path-provisioner and nfs-subdir from a cluster, and print the config that replaces them
    #[command(
        after_help = "Example:\n  KUBECONFIG=/etc/rancher/k3s/k3s.yaml holdall migrate > config.toml"
    )]
    Migrate,
    /// Look after the store
    #[command(subcommand, after_help = "Example:\n  holdall store rekey")]
    Store(StoreCommand),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  holdall completions bash > /etc/bash_completion.d/holdall")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum StoreCommand {
    /// Encrypt the store again with the first key, so that the others can go
    #[command(after_help = "Example:\n  holdall store rekey --config /etc/holdall/config.toml")]
    Rekey,
}

/// Why a command failed, which decides its exit code.
enum Failure {
    /// Bad usage or a bad config.
    Usage(String),
    /// The work failed. Each line says how.
    Work(Vec<String>),
    Output(io::Error),
}

type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    fn unless_empty(problems: Vec<String>) -> Result {
        problems.is_empty().ok_or(Self::Work(problems))
    }
}

/// Prints a command's answer, and fails if there were problems. A closed pipe must not hide those.
fn conclude(text: &str, problems: Vec<String>) -> Result {
    let printed = output::print(text);
    Failure::unless_empty(problems).and_then(|()| Ok(printed?))
}

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self::Work(vec![problem])
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl From<service::Error> for Failure {
    fn from(error: service::Error) -> Self {
        match error {
            service::Error::Config(_) | service::Error::Store(StoreError::Mismatch { .. }) => {
                Self::Usage(error.to_string())
            }
            _ => error.to_string().into(),
        }
    }
}

/// The whole `holdall` program, with `drivers` for its pools. It sets up logging and signal handling.
pub fn main(drivers: &Drivers) -> ExitCode {
    let arguments = Arguments::parse();
    // A command says what went wrong itself.
    logs::install(if matches!(arguments.command, Command::Run) { "info" } else { "error" });
    let (code, problems) = match execute(arguments, drivers) {
        Ok(()) => (0, Vec::new()),
        // The reader has all that it wanted, as with `| head`.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => (0, Vec::new()),
        Err(Failure::Output(error)) => (1, vec![format!("cannot write the output: {error}")]),
        Err(Failure::Work(problems)) => (1, problems),
        Err(Failure::Usage(problem)) => (2, vec![problem]),
    };
    for problem in problems {
        note(format_args!("error: {problem}"));
    }
    ExitCode::from(code)
}

fn execute(Arguments { config, command }: Arguments, drivers: &Drivers) -> Result {
    let load = || {
        Result::Ok(Context {
            config: Config::load(config.as_deref()).map_err(service::Error::from)?,
            drivers,
        })
    };
    match command {
        Command::Run => run::run(load()?, config.as_deref()),
        Command::Apply(arguments) => apply::run(&load()?, &arguments),
        Command::Delete(arguments) => delete::run(&load()?, &arguments),
        Command::Get(arguments) => get::run(&load()?, &arguments),
        Command::Describe(arguments) => describe::run(&load()?, &arguments),
        Command::Path(arguments) => path::run(&load()?, &arguments),
        Command::Recover(arguments) => recover::run(&load()?, &arguments),
        Command::Export(arguments) => export::run(&load()?, &arguments),
        Command::Import(arguments) => import::run(&load()?, &arguments),
        Command::Check(arguments) => check::run(&load()?, &arguments),
        Command::Manifests(arguments) => manifests::run(config.as_deref(), drivers, &arguments),
        Command::Migrate => migrate::run(&load()?.config),
        Command::Store(StoreCommand::Rekey) => store::rekey(&load()?),
        Command::Completions { shell } => {
            // The generator panics on a failed write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "holdall", &mut script);
            Ok(output::print(&String::from_utf8_lossy(&script))?)
        }
    }
}
