//! `start`: runs an ended compartment again, with the files that it left.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Reply, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::{Record, Status};

use crate::attach::{self, Streams};
use crate::control::{self, Names};
use crate::output::warn;

#[derive(clap::Args)]
#[group(id = "start")]
pub struct Options {
    /// Show its output, pass signals on, and exit as it does
    #[arg(short, long)]
    attach: bool,
    /// Also pass standard input on, if it was run with -i
    #[arg(short, long)]
    interactive: bool,
    #[command(flatten)]
    names: Names,
}

pub fn start(home: &Home, options: &Options) -> Result<ExitCode> {
    if !options.attach && !options.interactive {
        return options.names.echo_each(|name| detached(home, &find(home, name)?));
    }
    let [name] = &options.names.compartments[..] else {
        bail!("only one compartment can be started and attached at once");
    };
    let Record { id, spec, .. } = find(home, name)?;
    let input = options.interactive && spec.process.interactive;
    let streams = Streams::new(input, spec.process.terminal)?;
    let request = Request::Start { id, attach: Some(streams.attach()) };
    let (mut connection, first) = client::request(home, &Wishes::default(), &request)?;
    // GAP: Docker attaches to it.
    ensure!(
        first != Reply::Running,
        "compartment {name} is running already; `bulkhead logs -f` follows its output"
    );
    Ok(attach::report(streams.attend(&mut connection, first)?.exit, &spec.process).into())
}

fn find(home: &Home, name: &str) -> Result<Record> {
    let record = client::find(home, name)?;
    ensure!(record.state.status != Status::Paused, "compartment {name} is paused; unpause it");
    control::last_error(&record).into_iter().for_each(warn);
    Ok(record)
}

pub fn detached(home: &Home, record: &Record) -> Result<()> {
    let exit = attach::detached(home, &Request::Start { id: record.id.clone(), attach: None })?;
    match exit.and_then(|exit| exit.explain(&record.spec.process)) {
        Some(why) => bail!("cannot start {}: {why}", record.name),
        None => Ok(()),
    }
}
