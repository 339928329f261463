//! `exec`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_bundle::config::{self, Process};

use super::container::{Container, Containers, Status};
use super::launch;
use super::stand_in::{Plan, Role};

#[derive(clap::Args)]
pub struct Options {
    /// A file that describes the process, as `process` does in config.json
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["command", "cwd", "env", "user"])]
    process: Option<PathBuf>,
    /// Return once it has started
    #[arg(short, long)]
    detach: bool,
    /// Give it a terminal
    #[arg(short, long)]
    tty: bool,
    /// Its working directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Set a variable
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Its user and group, as numbers
    #[arg(short, long, value_name = "UID[:GID]")]
    user: Option<String>,
    #[command(flatten)]
    launch: launch::Flags,
    id: String,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

/// Returns the exit code.
pub fn exec(all: &Containers, options: &Options) -> Result<u8> {
    let container = all.find(&options.id)?;
    match container.status()? {
        Status::Running => {}
        status => bail!("cannot exec in a {} container", status.name()),
    }
    let process = options.process(&container)?;
    options.launch.check(&process, options.detach)?;
    let spec = process.beside(&container.spec)?;

    let (home, compartment) = (container.home.clone(), container.compartment.clone());
    let plan = Plan { home, compartment, spec, role: Role::Further };
    let stand_in = options.launch.launch(&plan, &process, false).context("exec failed")?;
    container.add_exec(stand_in.process)?;
    if options.detach { Ok(0) } else { stand_in.wait() }
}

impl Options {
    fn process(&self, container: &Container) -> Result<Process> {
        if let Some(path) = &self.process {
            let process: Process = config::read(path)?;
            return Ok(Process { terminal: process.terminal || self.tty, ..process });
        }
        ensure!(!self.command.is_empty(), "no command specified; give one, or --process");
        let bundled: config::Config = config::read(&container.bundle.join("config.json"))?;
        let mut process = bundled.process;
        (process.args, process.terminal) = (self.command.clone(), self.tty);
        process.env.extend_from_slice(&self.env);
        process.cwd = self.cwd.clone().unwrap_or(process.cwd);
        if let Some(user) = &self.user {
            let number = |text: &str| text.parse().ok().context("--user is UID[:GID], in numbers");
            let (uid, gid) = user.split_once(':').map_or((&**user, None), |(u, g)| (u, Some(g)));
            process.user.uid = number(uid)?;
            process.user.gid = gid.map_or(Ok(process.user.gid), number)?;
        }
        Ok(process)
    }
}
