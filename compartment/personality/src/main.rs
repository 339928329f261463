//! The program that is Linux inside a compartment.
//!
//! It is as untrusted as the programs that it serves: they share its Domain, and it holds nothing that
//! they may not have. Its first thread starts the first process, and then serves the host and timers.

#![cfg_attr(target_os = "none", no_std, no_main)]
#![deny(unsafe_code)]

extern crate alloc;

mod file_job;
mod handler;
mod host;
#[cfg(target_os = "none")]
mod last_words;
mod launch;
mod network;
mod program;
#[allow(unsafe_code)]
mod runtime;
mod sockets;
mod storage;
mod table;
mod trace;

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::{LaunchFlags, OutcomeKind};
use bulkhead_base::platform::memory_usage;
use bulkhead_base::{Errno, Result, random};
use bulkhead_process::calls::HOST_NAME;
use bulkhead_process::{current_asker, exit_with};
use bulkhead_task::{Grants, Port};
use bulkhead_vfs::{CURRENT_ASKER, Capacity, Setup, TERMINAL_DRIVER, View};

use crate::host::{Client, FIRST_SESSION, Session, TABLE};
use crate::launch::Command;
use crate::program::failure;
use crate::runtime::Images;

bulkhead_task::entry!(run, Grants);

fn run(grants: Grants) -> ! {
    let port: Port = grants.take("port");
    let images = or_exit(runtime::start(grants), OutcomeKind::ExecFailed);
    FIRST_SESSION.set(Session::new(grants.take("rings"), grants.take("doorbell")));
    TABLE.set(grants.take("sessions"));
    let command = or_exit(Command::granted(grants), OutcomeKind::ExecFailed);
    let root = match furnish(grants, &command, images) {
        Err(Errno::EIO) => exit_with(failure(OutcomeKind::BadImage, Errno::EIO)),
        other => or_exit(other, OutcomeKind::BadMountPoint),
    };
    or_exit(storage::mount_all(&root, &command.surroundings), OutcomeKind::BadMountPoint);
    let first = Client::first(FIRST_SESSION.clone(), command, &root);
    host::serve(&port, first, &root)
}

/// Before there is a file system, there is nothing to linger for.
fn or_exit<T>(result: Result<T>, kind: OutcomeKind) -> T {
    result.unwrap_or_else(|errno| exit_with(failure(kind, errno)))
}

fn furnish(grants: Grants, command: &Command, images: Images) -> Result<View> {
    let surroundings = &command.surroundings;
    random::hold().seed(surroundings.seed);
    TERMINAL_DRIVER.set(bulkhead_terminal::open);
    HOST_NAME.set(&surroundings.host_name);
    CURRENT_ASKER.set(current_asker);
    storage::offer_disk(surroundings.disk_size);
    let early = surroundings.tmpfs.iter().filter(|(path, _)| !surroundings.is_beneath_mount(path));
    let tmpfs: Vec<_> = early.map(|(path, tmpfs)| (&path[..], *tmpfs)).collect();
    let setup = Setup {
        image: images.root,
        code: images.code,
        proc: Arc::new(bulkhead_procfs::Root),
        system: Some(bulkhead_procfs::system_files),
        host_name: &surroundings.host_name,
        capacity,
        read_only: command.flags.contains(LaunchFlags::READ_ONLY),
        shm_size: surroundings.shm_size,
        tmpfs: &tmpfs,
        network: network::attach(grants, surroundings.interface),
    };
    storage::first_view(setup, surroundings)
}

fn capacity() -> Capacity {
    let usage = memory_usage();
    Capacity { total: usage.limit, free: usage.free_memory() }
}
