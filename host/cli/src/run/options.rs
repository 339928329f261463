//! The flags of `run`, and those that it shares with `exec`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_node::state::{Restart, Tmpfs, check_name, log};

use super::pod::PodFlags;
use super::{capabilities, tmpfs};
use crate::limits::LimitFlags;
use crate::network::NetworkFlags;
use crate::pull::PullFlags;
use crate::size;
use crate::volume::StorageFlags;

#[derive(clap::Args)]
pub struct ProcessFlags {
    /// Return once the command runs, and leave it running
    #[arg(short, long)]
    pub detach: bool,
    /// Pass standard input to the command
    #[arg(short, long)]
    pub interactive: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    pub tty: bool,
    /// Run as this user, and perhaps group: names in the image, or numbers
    #[arg(short, long, value_name = "USER[:GROUP]")]
    pub user: Option<String>,
    /// Set a variable, or with no value, copy it from this environment
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Read variables from a file, one on each line
    #[arg(long, value_name = "FILE")]
    pub env_file: Vec<PathBuf>,
    /// The working directory
    #[arg(short, long, value_name = "DIR")]
    pub workdir: Option<OsString>,
    /// Print each system call on standard error
    #[arg(long)]
    pub trace: bool,
}

#[derive(clap::Args)]
#[command(override_usage = "bulkhead run [OPTIONS] IMAGE [COMMAND [ARGUMENT]...]")]
pub struct Options {
    /// Remove the compartment when it ends
    #[arg(long)]
    pub rm: bool,
    /// The compartment's name
    #[arg(long, value_parser = name)]
    pub name: Option<String>,
    #[command(flatten)]
    pub process: ProcessFlags,
    #[command(flatten)]
    pub pull: PullFlags,
    /// Replace the image's Entrypoint, and ignore its Cmd; "" means none
    #[arg(long, value_name = "PROGRAM")]
    pub entrypoint: Option<OsString>,
    /// The host name [default: the start of the compartment's ID]
    #[arg(short, long, value_name = "NAME", value_parser = host_name)]
    pub hostname: Option<String>,
    /// Let no program change the root file system
    #[arg(long)]
    pub read_only: bool,
    /// Mount an empty file system in memory
    #[arg(long, value_name = "DIR[:OPTIONS]", value_parser = tmpfs::parse)]
    pub tmpfs: Vec<Tmpfs>,
    #[command(flatten)]
    pub storage: StorageFlags,
    /// The size of /dev/shm [default: 64m]
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    pub shm_size: Option<u64>,
    /// Run the command under a process 1 that passes signals on and reaps orphans
    #[arg(long)]
    pub init: bool,
    /// Drop a Linux capability, or ALL
    #[arg(long, value_name = "CAPABILITY", value_parser = capabilities::parse)]
    pub cap_drop: Vec<u64>,
    /// When to start it again: no, on-failure[:COUNT], always or unless-stopped
    #[arg(long, value_name = "POLICY", value_parser = restart, default_value = "no")]
    pub restart: Restart,
    /// Kill it after this long; 0 means never
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub limits: LimitFlags,
    /// Share this budget's limits with its other compartments
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub budget: Option<String>,
    #[command(flatten)]
    pub network: NetworkFlags,
    #[command(flatten)]
    pub pod: PodFlags,
    /// The most output to keep for `logs` [default: 16m, or 1m with --rm]
    #[arg(long, value_name = "max-size=SIZE", value_parser = log_limit)]
    pub log_opt: Option<u64>,
    /// Print the compartment's life, CPU time and peak memory on standard error
    #[arg(long, conflicts_with = "detach")]
    pub time: bool,
    /// The image's name or ID, and then a command to run in place of its Cmd
    #[arg(value_name = "IMAGE", required = true, trailing_var_arg = true)]
    pub image_and_command: Vec<OsString>,
}

pub fn name(text: &str) -> Result<String> {
    check_name(text).map(|()| text.to_owned())
}

fn host_name(text: &str) -> Result<String> {
    ensure!(
        (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()),
        "a host name is 1 to 64 ASCII characters, without spaces"
    );
    Ok(text.to_owned())
}

fn restart(text: &str) -> Result<Restart> {
    Ok(match (text, text.strip_prefix("on-failure:")) {
        (_, Some(count)) => Restart::OnFailure(count.parse().ok().context("expected a count")?),
        ("no", _) => Restart::No,
        ("on-failure", _) => Restart::OnFailure(0),
        ("always", _) => Restart::Always,
        ("unless-stopped", _) => Restart::UnlessStopped,
        _ => bail!("expected no, on-failure[:COUNT], always or unless-stopped"),
    })
}

pub fn seconds(text: &str) -> Result<Duration> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.context("expected a number of seconds, such as 30 or 0.5")
}

fn log_limit(text: &str) -> Result<u64> {
    let size = text.strip_prefix("max-size=").context("the only option is max-size=SIZE")?;
    let size = size::parse(size).map_err(anyhow::Error::msg)?;
    ensure!(size >= log::LEAST_LIMIT, "the least is 1k");
    Ok(size)
}
