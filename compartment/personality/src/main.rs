//! The program that is Linux inside a compartment.
//!
//! It is as untrusted as the programs that it serves: they share its Domain, and it holds nothing that
//! they may not have. Its first thread starts the first process, and then serves the host and timers.

#![cfg_attr(target_os = "none", no_std, no_main)]
#![deny(unsafe_code)]

extern crate alloc;

mod file_job;
mod furnishing;
mod handler;
mod host;
#[cfg(target_os = "none")]
mod last_words;
mod launch;
mod network;
mod place;
mod pod;
mod program;
#[allow(unsafe_code)]
mod runtime;
mod sockets;
mod storage;
mod table;
mod trace;

use bulkhead_abi::launch::{LaunchFlags, OutcomeKind};
use bulkhead_base::{Result, random};
use bulkhead_process::calls::HOST_NAME;
use bulkhead_process::{become_pod, current_asker, exit_with};
use bulkhead_task::{Grants, Port};
use bulkhead_vfs::{CURRENT_ASKER, ImageNumber, SharedFolder, TERMINAL_DRIVER};

use crate::furnishing::furnish;
use crate::host::{Client, FIRST_SESSION, Session, TABLE};
use crate::launch::Command;
use crate::place::Place;
use crate::program::failure;

bulkhead_task::entry!(run, Grants);

fn run(grants: Grants) -> ! {
    let port: Port = grants.take("port");
    let images = or_exit(runtime::start(grants), OutcomeKind::ExecFailed);
    FIRST_SESSION.set(Session::new(grants.take("rings"), grants.take("doorbell")));
    TABLE.set(grants.take("sessions"));
    let command = or_exit(Command::granted(grants), OutcomeKind::ExecFailed);
    let (surroundings, is_pod) = (&command.surroundings, command.flags.contains(LaunchFlags::POD));
    random::hold().seed(surroundings.seed);
    TERMINAL_DRIVER.set(bulkhead_terminal::open);
    HOST_NAME.set(&surroundings.host_name);
    CURRENT_ASKER.set(current_asker);
    storage::offer_disk(surroundings.disk_size);
    network::attach(grants, surroundings.interface);
    if is_pod {
        become_pod();
    }
    let shm = SharedFolder::Own(surroundings.shm_size);
    let root = furnish(&command, (images, ImageNumber::FIRST), shm);
    let root = root.unwrap_or_else(|outcome| exit_with(outcome));
    if is_pod {
        or_exit(pod::share_folder(&root), OutcomeKind::BadMountPoint);
    }
    host::serve(&port, Client::first(FIRST_SESSION.clone(), command, Place::first(root)))
}

/// Before there is a file system, there is nothing to linger for.
fn or_exit<T>(result: Result<T>, kind: OutcomeKind) -> T {
    result.unwrap_or_else(|errno| exit_with(failure(kind, errno)))
}
