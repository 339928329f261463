//! The `bulkhead` command.

#![forbid(unsafe_code)]

mod attach;
mod budget;
mod commit;
mod control;
mod cp;
mod doctor;
mod function;
mod habits;
mod images;
mod inspect;
mod limits;
mod logs;
mod network;
mod node;
mod node_logs;
mod oci;
mod output;
mod progress;
mod ps;
mod pull;
mod run;
mod signal;
mod snapshot;
mod stats;
mod volume;
mod whole_file;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use bulkhead_bundle::notation::size;
use bulkhead_node::daemon;
use bulkhead_node::features::{Feature, require};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::Action;
use bulkhead_node::state::Exit;
use clap::{CommandFactory, Parser, Subcommand};

/// Runs Linux programs and OCI images as compartments on a capability microkernel.
#[derive(Parser)]
#[command(name = "bulkhead", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command in a new compartment
    #[command(disable_help_flag = true, arg = long_help_flag())]
    Run(Box<run::Options>),
    /// Run a command in a running compartment
    Exec(run::exec::Options),
    /// List compartments
    Ps(ps::Options),
    /// Print a compartment's output
    Logs(logs::Options),
    /// Run ended compartments again
    Start(run::start::Options),
    /// Ask compartments to end, and kill those that do not
    Stop(control::Stop),
    /// Stop compartments, and start them again
    Restart(control::Stop),
    /// Kill compartments, or send them a signal
    Kill(control::Kill),
    /// Wait until compartments end, and print their exit codes
    Wait(control::Names),
    /// Remove compartments, with their logs and files
    Rm(control::Remove),
    /// Freeze all of a compartment's processes
    Pause(control::Names),
    /// Let paused compartments go on
    Unpause(control::Names),
    /// Copy files into or out of a compartment
    Cp(cp::Options),
    /// Make an image of a compartment's files and settings
    Commit(commit::Options),
    /// Keep a frozen copy of a running compartment, for as long as the node runs
    Snapshot(snapshot::Take),
    /// Start a compartment where a snapshot's left off
    Clone(snapshot::Start),
    /// List snapshots
    Snapshots(output::Listing),
    /// Remove snapshots. Their clones go on
    Rms(snapshot::Remove),
    /// Print all that is known of compartments, as JSON
    Inspect(inspect::Options),
    /// Show what compartments use
    Stats(stats::Options),
    /// List a compartment's published ports
    Port(network::ports::Options),
    /// Manage and call functions, whose every call gets a new compartment
    #[command(subcommand)]
    Fn(function::Command),
    /// Manage networks, whose members find each other by name
    #[command(subcommand)]
    Network(network::Command),
    /// Manage volumes, whose files outlive compartments
    #[command(subcommand)]
    Volume(volume::Command),
    /// Manage budgets: limits that several compartments share
    #[command(subcommand)]
    Budget(budget::Command),
    /// Fetch an image from a registry
    Pull(pull::Options),
    /// Make an image from a folder or a tar file
    Import(images::Import),
    /// Add the images of an OCI layout or a `docker save` archive
    Load(images::Load),
    /// Write images to an archive that `load` and `docker load` accept
    Save(images::Save),
    /// Give an image another name
    Tag(images::Tag),
    /// List images
    Images(images::List),
    /// Remove images
    Rmi(images::Remove),
    /// Manage the node: the virtual machine that holds the compartments
    #[command(subcommand)]
    Node(node::Command),
    /// Check that this host can run a node
    Doctor,
    /// Print a script that completes these commands in a shell
    Completion { shell: Shell },
    #[command(name = daemon::SUBCOMMAND, hide = true)]
    Daemon { settings: String },
    #[command(name = daemon::UPLINK_SUBCOMMAND, hide = true)]
    Uplink,
}

fn long_help_flag() -> clap::Arg {
    clap::Arg::new("help").long("help").help("Print help").action(clap::ArgAction::Help)
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

/// A daemon that is started under another name is `bulkhead` all the same.
fn is_called_as(name: &str) -> bool {
    let mut words = std::env::args_os();
    let internal = [daemon::SUBCOMMAND, daemon::UPLINK_SUBCOMMAND];
    words.next().is_some_and(|program| Path::new(&program).ends_with(name))
        && words.next().is_none_or(|first| internal.iter().all(|name| first != *name))
}

fn main() -> ExitCode {
    if is_called_as(oci::NAME) {
        return oci::main();
    }
    if is_called_as(bulkhead_shim::NAME) {
        return bulkhead_shim::main();
    }
    let words = habits::shorten(std::env::args_os().collect());
    // `run` and `clone` keep the low exit codes for the program.
    let is_run = words.get(1).is_some_and(|command| command == "run" || command == "clone");
    let (bad_usage, failed) = if is_run { (Exit::FAILED, Exit::FAILED) } else { (2, 1) };

    let command = match parse(&words) {
        Ok(cli) => cli.command,
        Err(error) => {
            match habits::explain(&error, words.get(1)) {
                Some(explanation) => output::warn(explanation),
                None => _ = error.print(),
            }
            return ExitCode::from(if error.use_stderr() { bad_usage } else { 0 });
        }
    };
    execute(command).unwrap_or_else(|error| {
        if !error.is::<output::NobodyReads>() {
            output::warn(format_args!("{error:#}"));
        }
        ExitCode::from(failed)
    })
}

/// `run` takes `-h` for the host name, as Docker does. With no name after it, it asks for help.
fn parse(words: &[OsString]) -> Result<Cli, clap::Error> {
    Cli::try_parse_from(words).or_else(|error| match words {
        [rest @ .., last] if last == "-h" => {
            Cli::try_parse_from([rest, &["--help".into()]].concat())
        }
        _ => Err(error),
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Network(_) | Command::Port(_) | Command::Uplink => require(Feature::Network)?,
        Command::Volume(_) => require(Feature::Volumes)?,
        Command::Snapshot(_) | Command::Snapshots(_) | Command::Clone(_) | Command::Rms(_) => {
            require(Feature::Snapshots)?
        }
        _ => {}
    }
    // The network process is given no environment, and so has no home.
    if let Command::Uplink = command {
        return Ok(bulkhead_uplink::serve().map(|()| ExitCode::SUCCESS)?);
    }
    let home = Home::from_environment()?;
    match command {
        Command::Run(options) => return run::run(&home, &options).map(ExitCode::from),
        Command::Clone(options) => return snapshot::clone(&home, &options).map(ExitCode::from),
        Command::Exec(options) => return run::exec::exec(&home, &options).map(ExitCode::from),
        Command::Start(options) => return run::start::start(&home, &options),
        Command::Stop(options) => return control::stop(&home, &options),
        Command::Restart(options) => return control::restart(&home, &options),
        Command::Kill(options) => return control::kill(&home, &options),
        Command::Wait(names) => return control::wait(&home, &names),
        Command::Rm(options) => return control::remove(&home, &options),
        Command::Pause(names) => return names.act(&home, Action::Pause),
        Command::Unpause(names) => return names.act(&home, Action::Resume),
        Command::Inspect(options) => return inspect::inspect(&home, &options),
        Command::Budget(command) => return budget::execute(&home, command),
        Command::Network(command) => return network::execute(&home, command),
        Command::Volume(command) => return volume::execute(&home, command),
        Command::Fn(command) => return function::execute(&home, command),
        Command::Rmi(options) => return images::remove(&home, &options),
        Command::Rms(options) => return snapshot::remove(&home, options),
        Command::Doctor => return doctor::examine(&home),
        Command::Ps(options) => ps::list(&home, &options)?,
        Command::Logs(options) => logs::print(&home, &options)?,
        Command::Cp(options) => cp::copy(&home, &options)?,
        Command::Commit(options) => commit::commit(&home, &options)?,
        Command::Snapshot(options) => snapshot::take(&home, options)?,
        Command::Snapshots(options) => snapshot::list(&home, &options)?,
        Command::Stats(options) => stats::show(&home, &options)?,
        Command::Port(options) => network::ports::list(&home, &options)?,
        Command::Completion { shell } => complete(shell)?,
        Command::Pull(options) => pull::pull(&home, &options)?,
        Command::Import(options) => images::import(&home, &options)?,
        Command::Load(options) => images::load(&home, &options)?,
        Command::Save(options) => images::save(&home, &options)?,
        Command::Tag(options) => images::tag(&home, &options)?,
        Command::Images(options) => images::list(&home, &options)?,
        Command::Node(command) => node::execute(&home, command)?,
        Command::Daemon { settings } => daemon::main(&home, &settings)?,
        Command::Uplink => unreachable!("it has been seen to above"),
    }
    Ok(ExitCode::SUCCESS)
}

fn complete(shell: Shell) -> Result<()> {
    let shell = match shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    let mut script = Vec::new();
    let all = Cli::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut shown =
        clap::Command::new("bulkhead").version(env!("CARGO_PKG_VERSION")).subcommands(public);
    clap_complete::generate(shell, &mut shown, "bulkhead", &mut script);
    output::write(&script)
}
