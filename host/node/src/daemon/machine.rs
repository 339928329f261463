//! The running QEMU.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_abi::tasks::Service;
use bulkhead_uplink::Link;
use bulkhead_volumes::{Device, Durability};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::log::Log;
use crate::features::Feature;
use crate::qemu::{self, Files};
use crate::settings::Settings;
use crate::spawn;

/// How long a QEMU that is on its way out gets to finish, and to close its log.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Machine {
    qemu: Child,
    recorder: JoinHandle<()>,
}

impl Machine {
    /// Returns the machine and the host's end of its channel. QEMU dies with the calling thread.
    pub fn boot(
        settings: &Settings,
        window: BorrowedFd,
        window_size: u64,
        link: &Link,
        device: &Device,
        log: Rc<Log>,
    ) -> Result<(Self, UnixStream)> {
        let kernel = memory_file("kernel", bulkhead_embed::KERNEL)?;
        let bundle = memory_file("bundle", bulkhead_embed::BUNDLE)?;
        let (channel, nodes_channel) = net::UnixStream::pair()?;
        let (node_log, node_log_writer) = io::pipe()?;
        let (qemu_log, qemu_log_writer) = io::pipe()?;
        let kinds =
            [(Service::VolumeDisk, Durability::Durable), (Service::SpillDisk, Durability::Scratch)];
        let kinds = kinds.into_iter().filter(|_| Feature::Volumes.is_built());
        let disks =
            kinds.map(|(it, kind)| Ok((it, device.connect(kind)?))).collect::<Result<Vec<_>>>()?;
        let link = Some(link).filter(|_| Feature::Network.is_built());
        let files = Files {
            kernel: kernel.as_raw_fd(),
            bundle: bundle.as_raw_fd(),
            window: window.as_raw_fd(),
            channel: nodes_channel.as_raw_fd(),
            log: node_log_writer.as_raw_fd(),
            disks: disks.iter().map(|(service, socket)| (*service, socket.as_raw_fd())).collect(),
        };

        let mut command = Command::new(&settings.qemu);
        command.args(qemu::arguments(settings, &files, window_size, link.map(Link::netdev))?);
        command.stdin(Stdio::null()).stdout(qemu_log_writer.try_clone()?).stderr(qemu_log_writer);
        // `$BULKHEAD_QEMU` may be a script with children of its own.
        command.process_group(0);
        let inherited = [files.kernel, files.bundle, files.window, files.channel, files.log];
        let optional =
            files.disks.iter().map(|disk| disk.1).chain(link.map(|it| it.node.as_raw_fd()));
        spawn::tether(&mut command, inherited.into_iter().chain(optional).collect());
        let qemu = (tokio::process::Command::from(command).spawn())
            .with_context(|| format!("cannot run {}", settings.qemu.display()))?;

        let node_log = pipe::Receiver::from_owned_fd(OwnedFd::from(node_log))?;
        let qemu_log = pipe::Receiver::from_owned_fd(OwnedFd::from(qemu_log))?;
        let recorder = tokio::task::spawn_local(async move {
            tokio::join!(log.record(node_log, ""), log.record(qemu_log, "qemu: "));
        });
        channel.set_nonblocking(true)?;
        Ok((Self { qemu, recorder }, UnixStream::from_std(channel)?))
    }

    pub fn pid(&self) -> Option<u32> {
        self.qemu.id()
    }

    pub async fn exited(&mut self) {
        let _ = self.qemu.wait().await;
    }

    /// Waits for a QEMU that has closed its channel, and says how it ended.
    pub async fn autopsy(&mut self) -> String {
        match timeout(EXIT_PATIENCE, self.qemu.wait()).await {
            Ok(Ok(status)) => describe(status),
            _ => "QEMU closed its channel".to_owned(),
        }
    }

    /// Returns once QEMU is gone and the log is complete. A hung QEMU ignores gentler signals, and
    /// a node holds nothing that needs saving.
    pub async fn destroy(mut self) {
        if let Some(group) = self.pid().and_then(|pid| Pid::from_raw(pid as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        self.exited().await;
        let _ = timeout(EXIT_PATIENCE, &mut self.recorder).await;
        self.recorder.abort();
    }
}

fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(0), _) => "it shut down".to_owned(),
        (Some(code), _) => format!("QEMU failed with status {code}"),
        (None, signal) => format!("QEMU was killed by signal {}", signal.unwrap_or_default()),
    }
}

fn memory_file(name: &str, contents: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
    file.write_all(contents)?;
    Ok(file)
}
