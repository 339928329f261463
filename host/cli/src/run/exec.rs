//! `exec`: one more process in a running compartment.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use bulkhead_images::Store;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Job, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::{Process, Record, Status, Text};

use super::options::ProcessFlags;
use crate::attach::{self, Streams};

#[derive(clap::Args)]
#[group(id = "exec")]
#[command(override_usage = "bulkhead exec [OPTIONS] COMPARTMENT COMMAND [ARGUMENT]...")]
pub struct Options {
    #[command(flatten)]
    process: ProcessFlags,
    /// The compartment, and then the command
    #[arg(value_name = "COMPARTMENT", required = true, trailing_var_arg = true)]
    compartment_and_command: Vec<OsString>,
}

/// Returns the exit code.
pub fn exec(home: &Home, options: &Options) -> Result<u8> {
    let flags = &options.process;
    let (name, command) = options.compartment_and_command.split_at(1);
    ensure!(!command.is_empty(), "no command specified; give one after the compartment's name");
    let Record { id, name, spec, state, .. } = client::find(home, &name[0].to_string_lossy())?;
    ensure!(state.status != Status::Exited, "compartment {name} is not running");

    let arguments = command.iter().map(Text::new).collect();
    let mut process = Process { arguments, ..spec.process.clone() };
    flags.apply(&mut process)?;
    if let Some(user) = flags.user() {
        // GAP: Docker reads the compartment's own /etc/passwd, and so knows users added since.
        process.run_as(user, Store::open(home.path())?.resolve(&spec.image)?.user(user)?);
    }
    let request = |terminal_size| {
        let launch = spec.launch_beside(&process, terminal_size)?;
        anyhow::Ok(Request::Job { id, job: Job::Execute { launch, detach: flags.detach } })
    };
    if flags.detach {
        let exit = attach::detached(home, &request(0)?)?;
        return Ok(exit.map_or(0, |exit| attach::report(exit, &process)));
    }
    let streams = Streams::new(flags.interactive, flags.tty)?;
    let request = request(streams.attach().terminal_size)?;
    let (mut connection, first) = client::request(home, &Wishes::default(), &request)?;
    Ok(attach::report(streams.attend(&mut connection, first)?, &process))
}
