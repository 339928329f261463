//! A process of the host, which cannot be mistaken for a later one with its number.

use std::fs;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

const PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HostProcess {
    pub pid: u32,
    /// In clock ticks since the host booted.
    pub started: u64,
}

impl HostProcess {
    /// `None` if it has ended, reaped or not.
    pub fn find(pid: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| !["Z", "X"].contains(state))?;
        Some(Self { pid, started: fields.nth(18)?.parse().ok()? })
    }

    pub fn is_alive(self) -> bool {
        Self::find(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// With `KILL`, returns once it has ended.
    pub fn signal(self, signal: Signal) -> Result<()> {
        let pid = i32::try_from(self.pid).ok().and_then(Pid::from_raw).context("invalid pid")?;
        let handle = pidfd_open(pid, PidfdFlags::empty());
        // Checked after it is opened, so that the handle is surely this process's.
        if !self.is_alive() {
            return Ok(());
        }
        let handle = handle?;
        if let Err(error) = pidfd_send_signal(&handle, signal) {
            ensure!(!self.is_alive(), "cannot signal process {}: {error}", self.pid);
        }
        if signal == Signal::KILL {
            let wait = || poll(&mut [PollFd::new(&handle, PollFlags::IN)], Some(&PATIENCE));
            ensure!(retry_on_intr(wait)? == 1, "process {} outlives SIGKILL", self.pid);
        }
        Ok(())
    }
}
