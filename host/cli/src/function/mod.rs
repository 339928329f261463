//! `fn`: functions.

mod deploy;
mod invoke;
mod list;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Query, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::function::Function;

use crate::control;
use crate::logs::LogFlags;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a function, or replace one
    Deploy(Box<deploy::Options>),
    /// Call a function, and print its answer
    Invoke(invoke::Options),
    /// List functions
    #[command(alias = "list")]
    Ls(crate::output::Listing),
    /// Print what a function's calls have written
    Logs {
        #[command(flatten)]
        flags: LogFlags,
        name: String,
    },
    /// Remove functions, with their code, logs and waiting events
    Rm {
        #[arg(required = true, value_name = "FUNCTION")]
        names: Vec<String>,
    },
    /// Serve functions over HTTP: Lambda's API, a URL for each, and metrics
    Serve(Box<serve::Options>),
}

pub fn execute(home: &Home, command: Command) -> Result<ExitCode> {
    match command {
        Command::Deploy(options) => deploy::deploy(home, *options)?,
        Command::Invoke(options) => return invoke::invoke(home, options),
        Command::Serve(options) => serve::serve(home, *options)?,
        Command::Ls(options) => list::list(home, &options)?,
        Command::Logs { flags, name } => print_log(home, &flags, &name)?,
        Command::Rm { names } => return control::remove_each(home, names, Query::RemoveFunction),
    }
    Ok(ExitCode::SUCCESS)
}

fn print_log(home: &Home, flags: &LogFlags, name: &str) -> Result<()> {
    let name = client::function::find(home, name)?.name;
    if flags.follow {
        // A function does not end with its node, so there is more to wait for.
        client::request(home, &Wishes::default(), &Request::AwaitReady)?;
    }
    let log = Function::log(home, &name);
    flags.print(home, Some(Request::FunctionLogs { name, follow: flags.follow }), &log)
}
