//! `exec`: one more process in a running compartment.

use std::ffi::OsString;
use std::io::Read;

use anyhow::{Result, ensure};
use bulkhead_images::limits::MAX_ACCOUNT_FILE;
use bulkhead_images::{Ending, Store, TarKind, TarReader, User, resolve_user};
use bulkhead_node::client::{self, Transfer};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Job, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::{Id, Process, Record, Status, Text};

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
        process.run_as(user, account(home, &id, &spec.image, user)?);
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
    Ok(attach::report(streams.attend(&mut connection, first)?.exit, &process))
}

/// The compartment may have added users since it started.
fn account(home: &Home, id: &Id, image: &str, user: &str) -> Result<User> {
    match (read(home, id, "/etc/passwd")?, read(home, id, "/etc/group")?) {
        (Some(passwd), Some(groups)) => Ok(resolve_user(&passwd, &groups, user)?),
        // GAP: if either is missing or a link, both come from the image.
        _ => Ok(Store::open(home.path())?.resolve(image)?.user(user)?),
    }
}

/// `None` unless it is a regular file.
fn read(home: &Home, id: &Id, path: &str) -> Result<Option<String>> {
    let transfer = Transfer::begin(home, id, Job::Archive(Text::new(path)))?;
    let mut archive = TarReader::new(transfer, Ending::Marked);
    let kind = archive.next_entry().ok().flatten().map(|entry| entry.kind);
    let Some(TarKind::File { size }) = kind else { return Ok(None) };
    ensure!(size <= MAX_ACCOUNT_FILE as u64, "{path} has more than {MAX_ACCOUNT_FILE} bytes");
    let mut text = Vec::new();
    archive.read_to_end(&mut text)?;
    Ok(Some(String::from_utf8_lossy(&text).into_owned()))
}
