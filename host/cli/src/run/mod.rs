//! `run`: starts a compartment, and stands in for it until it ends.

mod input;
mod launch;
mod outputs;
mod signals;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};
use bulkhead_images::Store;
use bulkhead_node::client::{self, Connection, Sender};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Exit, Reply, Request, Usage};
use bulkhead_node::settings::Wishes;
use bulkhead_node::text::Lines;

use self::input::Stdin;
use self::launch::Process;
use self::outputs::Outputs;
use self::signals::Forwarder;
use crate::output::warn;

pub const FAILED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: u8 = 128;
const KILLED: u8 = SIGNALLED + 9;

#[derive(clap::Args)]
#[command(override_usage = "bulkhead run [OPTIONS] IMAGE [COMMAND [ARGUMENT]...]")]
pub struct Options {
    /// Remove the compartment when it ends
    #[arg(long)]
    rm: bool,
    /// Pass standard input to the command
    #[arg(short, long)]
    interactive: bool,
    /// Set a variable, or with no value, copy it from this environment
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// The working directory, which is created if it is missing
    #[arg(short, long, value_name = "DIR")]
    workdir: Option<OsString>,
    /// Replace the image's Entrypoint, and ignore its Cmd; "" means none
    #[arg(long, value_name = "PROGRAM")]
    entrypoint: Option<OsString>,
    /// Print each system call on standard error
    #[arg(long)]
    trace: bool,
    /// Print the compartment's life, CPU time and peak memory on standard error
    #[arg(long)]
    time: bool,
    /// The image's name or ID, and then a command to run in place of its Cmd
    #[arg(value_name = "IMAGE", required = true, trailing_var_arg = true)]
    image_and_command: Vec<OsString>,
}

/// Returns the exit code.
pub fn run(home: &Home, options: &Options) -> Result<u8> {
    let name = options.image_and_command[0].to_string_lossy();
    let image = Store::open(home.path())?.resolve(&name)?;
    let user = image.user(&image.config().user)?;
    let process = Process::new(options, image.config(), user, |name| std::env::var_os(name))?;
    let request = Request::Run { image: image.id().to_string(), launch: process.encode()? };
    let (mut connection, first) = client::request(home, &Wishes::default(), &request)?;

    let sender = connection.sender()?;
    let signals = Forwarder::start(sender.clone()).context("cannot forward signals")?;
    let mut outputs = Outputs::new(sender.clone());
    let exit = attend(&mut connection, first, &sender, &mut outputs, options.interactive);
    signals.stop();
    let written = outputs.finish();

    let code = explain(exit?, &process);
    if options.time {
        let Reply::Released(Usage { life, cpu_time, peak_memory }) = connection.receive()? else {
            bail!("the daemon did not report what the compartment used");
        };
        warn(format_args!("life {life} ns, cpu {cpu_time} ns, peak memory {peak_memory} bytes"));
    }
    written?;
    Ok(code)
}

/// Never waits for anything but the daemon, so that a stalled stream holds up no other.
fn attend(
    connection: &mut Connection,
    mut reply: Reply,
    sender: &Sender,
    outputs: &mut Outputs,
    interactive: bool,
) -> Result<Exit> {
    let mut stdin = interactive.then(|| Stdin::start(sender.clone())).transpose()?;
    loop {
        match reply {
            Reply::Output(stream, bytes) => outputs.write(stream, bytes)?,
            Reply::StdinCredit(count) => stdin.iter().for_each(|stdin| stdin.grant(count)),
            Reply::StdinClosed => stdin = None,
            Reply::Exited(exit) => return Ok(exit),
            _ => {}
        }
        reply = connection.receive()?;
    }
}

/// Says why the compartment ended, unless that was the program's own doing. The words for a
/// command that cannot start are Docker's, which callers match.
fn explain(exit: Exit, process: &Process) -> u8 {
    let error = |errno: u16| io::Error::from_raw_os_error(errno.into());
    let (code, message) = match exit {
        Exit::Status(status) => return status,
        Exit::Signal(signal) => return SIGNALLED + signal,
        Exit::ExecFailed { errno } => exec_failure(&process.arguments[0], &error(errno)),
        Exit::BadWorkingDirectory { errno } => {
            let (folder, why) = (&process.working_directory, describe(&error(errno)));
            (FAILED, format!("cannot enter the working directory {folder:?}: {why}"))
        }
        Exit::BadImage => (FAILED, "the node cannot read this image; add it again".into()),
        Exit::OutOfMemory => {
            let advice = "`bulkhead node start --memory` makes a larger node";
            (KILLED, format!("the compartment ran out of memory and was killed; {advice}"))
        }
        Exit::Killed => (KILLED, "the compartment was killed".into()),
        Exit::Crashed => (FAILED, "the compartment's personality crashed; this is a bug".into()),
        Exit::Faulted { address } => {
            let place =
                Lines::default().push(format!("  at personality {address:#x}\n").as_bytes());
            let place = place.trim_end();
            (FAILED, format!("the compartment's personality faulted; this is a bug\n{place}"))
        }
        Exit::Garbled => (FAILED, "the compartment ended with an impossible status".into()),
    };
    warn(message);
    code
}

fn exec_failure(program: &OsStr, error: &io::Error) -> (u8, String) {
    let (code, why) = match error.kind() {
        io::ErrorKind::NotFound if !program.as_bytes().contains(&b'/') => {
            (NOT_FOUND, "executable file not found in $PATH".to_owned())
        }
        io::ErrorKind::NotFound => (NOT_FOUND, describe(error)),
        _ => (NOT_EXECUTABLE, describe(error)),
    };
    (code, format!("cannot execute {program:?}: {why}"))
}

/// "permission denied", without the number that `std` appends.
fn describe(error: &io::Error) -> String {
    let text = error.to_string().to_lowercase();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
