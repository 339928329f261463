//! The `bulkhead` command.

#![forbid(unsafe_code)]

mod doctor;
mod images;
mod logs;
mod node;
mod output;
mod progress;
mod run;
mod size;
mod whole_file;

use std::process::ExitCode;

use anyhow::Result;
use bulkhead_node::daemon;
use bulkhead_node::home::Home;
use clap::{Parser, Subcommand};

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
    Run(run::Options),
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
    #[command(name = daemon::SUBCOMMAND, hide = true)]
    Daemon { settings: String },
}

fn main() -> ExitCode {
    // `run` keeps the low exit codes for the program.
    let is_run = std::env::args_os().nth(1).is_some_and(|command| command == "run");
    let (bad_usage, failed) = if is_run { (run::FAILED, run::FAILED) } else { (2, 1) };

    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) => {
            let _ = error.print();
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

fn execute(command: Command) -> Result<ExitCode> {
    let home = Home::from_environment()?;
    match command {
        Command::Run(options) => return run::run(&home, &options).map(ExitCode::from),
        Command::Rmi(options) => return images::remove(&home, &options),
        Command::Doctor => return doctor::examine(&home),
        Command::Import(options) => images::import(&home, &options)?,
        Command::Load(options) => images::load(&home, &options)?,
        Command::Save(options) => images::save(&home, &options)?,
        Command::Tag(options) => images::tag(&home, &options)?,
        Command::Images(options) => images::list(&home, &options)?,
        Command::Node(command) => node::execute(&home, command)?,
        Command::Daemon { settings } => daemon::main(&home, &settings)?,
    }
    Ok(ExitCode::SUCCESS)
}
