//! A thread whose id containerd takes for a container's pid.
//!
//! Clients set up the network namespace of that pid, and copy files through its root. So neither may
//! be the host's.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::mpsc;
use std::{io, thread};

use anyhow::{Context, Result};
use bulkhead_bundle::seclusion;
use bulkhead_node::spawn;
use rustix::thread::{LinkNameSpaceType, gettid, move_into_link_name_space};

/// The thread ends when this is dropped.
pub struct StandIn {
    pub pid: u32,
    _lifeline: mpsc::Sender<()>,
}

impl StandIn {
    /// In that network namespace, or else in a new one.
    pub fn start(network: Option<&Path>) -> Result<Self> {
        let network = network.map(File::open).transpose()?;
        let ((report, reports), (_lifeline, end)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new().spawn(move || {
            let _ = report.send(withdraw(network));
            let _ = end.recv();
        })?;
        Ok(Self { pid: reports.recv()?.context("cannot leave the host's namespaces")?, _lifeline })
    }
}

fn withdraw(network: Option<File>) -> io::Result<u32> {
    match network {
        Some(it) => move_into_link_name_space(it.as_fd(), Some(LinkNameSpaceType::Network))?,
        None => spawn::enter_empty_network()?,
    }
    seclusion::enter()?;
    Ok(gettid().as_raw_nonzero().get() as u32)
}
