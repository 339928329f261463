//! `stop`, `restart`, `kill`, `wait`, `rm`, `pause` and `unpause`.

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Action, Query, Reply};
use bulkhead_node::state::Record;

use crate::output::{self, warn};
use crate::run::start;
use crate::signal;

/// Each may wait out a grace period, so several are seen to at once.
const AT_ONCE: usize = 32;

#[derive(clap::Args)]
pub struct Names {
    /// Names, IDs, or the starts of IDs
    #[arg(required = true, value_name = "COMPARTMENT")]
    pub compartments: Vec<String>,
}

#[derive(clap::Args)]
pub struct Stop {
    /// How long to wait before killing it; -1 waits for ever
    #[arg(short, long, alias = "time", value_name = "SECONDS", default_value_t = 10)]
    #[arg(allow_negative_numbers = true, value_parser = clap::value_parser!(i32).range(-1..))]
    timeout: i32,
    #[command(flatten)]
    names: Names,
}

#[derive(clap::Args)]
pub struct Kill {
    /// The signal's name or number
    #[arg(short, long, default_value = "KILL", value_parser = signal::parse)]
    signal: u8,
    #[command(flatten)]
    names: Names,
}

#[derive(clap::Args)]
pub struct Remove {
    /// Kill it if it is running, and succeed if there is none
    #[arg(short, long)]
    force: bool,
    /// Also remove its anonymous volumes
    #[arg(short, long)]
    volumes: bool,
    #[command(flatten)]
    names: Names,
}

impl Names {
    /// Prints what `act` returns for each, in order. As in Docker, it goes on after a failure.
    fn each(&self, act: impl Fn(&str) -> Result<Option<String>> + Sync) -> Result<ExitCode> {
        let mut code = ExitCode::SUCCESS;
        for batch in self.compartments.chunks(AT_ONCE) {
            thread::scope(|scope| {
                let threads: Vec<_> = batch.iter().map(|name| scope.spawn(|| act(name))).collect();
                for thread in threads {
                    match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                        Ok(line) => line.map_or(Ok(()), output::line)?,
                        Err(error) => {
                            warn(format_args!("{error:#}"));
                            code = ExitCode::FAILURE;
                        }
                    }
                }
                anyhow::Ok(())
            })?;
        }
        Ok(code)
    }

    pub fn echo_each(&self, act: impl Fn(&str) -> Result<()> + Sync) -> Result<ExitCode> {
        self.each(|name| act(name).map(|()| Some(name.to_owned())))
    }

    pub fn act(&self, home: &Home, action: Action) -> Result<ExitCode> {
        self.echo_each(|name| act(home, name, action))
    }
}

fn act(home: &Home, name: &str, action: Action) -> Result<()> {
    for reply in client::act(home, name, action)? {
        if let Reply::Warning(warning) = reply {
            warn(format_args!("{name}: {warning}"));
        }
    }
    Ok(())
}

/// For a command that is about to use the compartment's files.
pub fn last_error(record: &Record) -> Option<String> {
    record.state.error.as_ref().map(|error| format!("{}: last time, {error}", record.name))
}

impl Stop {
    fn action(&self) -> Action {
        Action::Stop { grace: self.timeout.try_into().ok().map(Duration::from_secs) }
    }
}

pub fn stop(home: &Home, options: &Stop) -> Result<ExitCode> {
    options.names.act(home, options.action())
}

pub fn restart(home: &Home, options: &Stop) -> Result<ExitCode> {
    options.names.echo_each(|name| {
        let record = client::find(home, name)?;
        // GAP: Docker restarts these too.
        ensure!(record.spec.keep, "compartment {name} was run with --rm, so it cannot start again");
        act(home, name, options.action())?;
        start::detached(home, &record)
    })
}

pub fn kill(home: &Home, options: &Kill) -> Result<ExitCode> {
    options.names.act(home, Action::Signal(options.signal))
}

pub fn wait(home: &Home, names: &Names) -> Result<ExitCode> {
    names.each(|name| {
        let exit = match client::act(home, name, Action::Wait)?.pop() {
            Some(Reply::Record(record)) => record.state.exit,
            _ => None,
        };
        Ok(Some(exit.with_context(|| format!("compartment {name} never ran"))?.code().to_string()))
    })
}

pub fn remove(home: &Home, options: &Remove) -> Result<ExitCode> {
    let force = options.force;
    options.names.each(|name| {
        // A record that cannot be read can still be removed.
        let record = options.volumes.then(|| client::find(home, name).ok()).flatten();
        match client::act(home, name, Action::Remove { force }) {
            Err(error) if force && error.is_no_such_compartment() => return Ok(None),
            result => result?,
        };
        // One that was run with --rm has taken them with it.
        for volume in
            record.iter().filter(|it| it.spec.keep).flat_map(|it| it.spec.anonymous_volumes())
        {
            client::query(home, Query::RemoveVolume(volume.to_owned()))
                .err()
                .into_iter()
                .for_each(warn);
        }
        Ok(Some(name.to_owned()))
    })
}

/// Removes budgets, networks or the like, and prints each name as it succeeds.
pub fn remove_each(
    home: &Home,
    names: Vec<String>,
    query: fn(String) -> Query,
) -> Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for name in names {
        match client::query(home, query(name.clone())) {
            Ok(_) => output::line(name)?,
            Err(error) => {
                warn(error);
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
