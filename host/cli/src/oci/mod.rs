//! `bulkhead-runtime`: the OCI runtime command line, as runc's callers speak it.
//!
//! Callers wait on a host process and signal it, so a stand-in takes the place of each workload.
//! `create` leaves one waiting, and `start` has it ask the daemon for the compartment.

mod console;
mod container;
mod control;
mod create;
mod describe;
mod exec;
mod host_process;
mod launch;
mod log;
mod stand_in;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use bulkhead_node::protocol::Action;
use clap::{Parser, Subcommand};

use self::container::Containers;
use self::describe::Format;
use self::log::Log;

pub const NAME: &str = "bulkhead-runtime";

/// Runs OCI bundles as compartments, for podman, containerd and the like.
#[derive(Parser)]
#[command(name = NAME, args_override_self = true)]
#[command(version = concat!("version ", env!("CARGO_PKG_VERSION")))]
struct Cli {
    /// Where the containers' state is kept
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(flatten)]
    log: Log,
    /// Accepted, since no cgroup is made either way
    #[arg(long)]
    systemd_cgroup: bool,
    /// Likewise
    #[arg(long, value_parser = ["true", "false", "auto"])]
    rootless: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check a bundle, and leave a container that waits for `start`
    Create(create::Options),
    /// Run a created container's program
    Start { id: String },
    /// Create, start, wait for and delete a container
    Run {
        /// Return once it has started
        #[arg(short, long)]
        detach: bool,
        #[command(flatten)]
        options: create::Options,
    },
    /// Run one more process in a container
    Exec(exec::Options),
    /// Print a container's state
    State { id: String },
    /// Send a signal to a container's first process
    Kill {
        /// Reach all of its processes, which only KILL can
        #[arg(short, long)]
        all: bool,
        id: String,
        #[arg(default_value = "TERM")]
        signal: String,
    },
    /// Remove a container that does not run
    Delete {
        /// Kill it if it does
        #[arg(short, long)]
        force: bool,
        id: String,
    },
    /// Freeze all of a container's processes
    Pause { id: String },
    /// Let a paused container go on
    Resume { id: String },
    /// List the host processes that stand in for a container's
    Ps {
        #[arg(short, long, value_enum, default_value_t)]
        format: Format,
        id: String,
    },
    /// List containers
    List {
        #[arg(short, long, value_enum, default_value_t)]
        format: Format,
        /// Print only IDs
        #[arg(short, long)]
        quiet: bool,
    },
    /// Print what is supported, as JSON
    Features,
    #[command(name = stand_in::SUBCOMMAND, hide = true)]
    StandIn,
    #[command(external_subcommand)]
    Other(Vec<String>),
}

pub fn main() -> ExitCode {
    let Cli { root, log, command, .. } = Cli::parse();
    // As with runc, `exec` keeps the low exit codes for the program.
    let failed = if matches!(command, Command::Exec(_)) { 255 } else { 1 };
    let code = Containers::at(root).and_then(|all| execute(&all, &log, command));
    ExitCode::from(code.unwrap_or_else(|error| {
        log.error(&error);
        failed
    }))
}

fn execute(all: &Containers, log: &Log, command: Command) -> Result<u8> {
    match command {
        Command::Run { detach, options } => return create::run(all, log, &options, detach),
        Command::Exec(options) => return exec::exec(all, &options),
        Command::StandIn => return stand_in::main(),
        Command::Create(options) => _ = create::create(all, log, &options, true)?,
        Command::Start { id } => control::start(&all.find(&id)?, log)?,
        Command::State { id } => describe::state(&all.find(&id)?)?,
        Command::Kill { all: everyone, id, signal } => {
            control::kill(&all.find(&id)?, &signal, everyone)?
        }
        Command::Delete { force, id } => control::delete(all, log, &id, force)?,
        Command::Pause { id } => control::freeze(&all.find(&id)?, Action::Pause)?,
        Command::Resume { id } => control::freeze(&all.find(&id)?, Action::Resume)?,
        Command::Ps { format, id } => describe::processes(&all.find(&id)?, format)?,
        Command::List { format, quiet } => describe::list(all, format, quiet)?,
        Command::Features => describe::features()?,
        Command::Other(words) => match words.first().map_or("", String::as_str) {
            "update" => bail!("`update` is not supported: a compartment's limits are fixed"),
            other => bail!("`{other}` is not supported; `{NAME} --help` lists the commands"),
        },
    }
    Ok(0)
}
