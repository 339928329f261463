//! Feeds a descriptor to the compartment, reading no more than it has credit for.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc;
use std::{io, thread};

use bulkhead_abi::channel::{Lane, MAX_PAYLOAD};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::Sender;
use crate::protocol::Input;

/// Dropping it ends the feeding.
pub struct Feed(mpsc::Sender<u32>);

impl Feed {
    /// A failure to read counts as the end, once `complain` has heard of it.
    pub fn start(
        daemon: Sender,
        source: impl AsFd + Send + 'static,
        complain: fn(Errno),
    ) -> io::Result<Self> {
        let (grant, grants) = mpsc::channel();
        thread::Builder::new().spawn(move || feed(&daemon, source.as_fd(), &grants, complain))?;
        Ok(Self(grant))
    }

    pub fn grant(&self, credit: u32) {
        let _ = self.0.send(credit);
    }
}

fn feed(daemon: &Sender, source: BorrowedFd, grants: &mpsc::Receiver<u32>, complain: fn(Errno)) {
    let mut buffer = vec![0; MAX_PAYLOAD];
    let mut credit = Lane::Stdin.window();
    loop {
        credit += grants.try_iter().sum::<u32>();
        while credit == 0 {
            let Ok(granted) = grants.recv() else { return };
            credit = granted;
        }
        match read(source, &mut buffer[..MAX_PAYLOAD.min(credit as usize)]) {
            Ok(0) => break,
            Ok(count) => {
                credit -= count as u32;
                daemon.send(&Input::Stdin(buffer[..count].to_vec()));
            }
            Err(error) => {
                complain(error);
                break;
            }
        }
    }
    daemon.send(&Input::StdinEnd);
}

/// Our caller may have left the descriptor non-blocking.
fn read(source: BorrowedFd, buffer: &mut [u8]) -> Result<usize, Errno> {
    loop {
        match rustix::io::read(source, &mut *buffer) {
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&source, PollFlags::IN)], None),
            Err(Errno::INTR) => {}
            result => return result,
        }
    }
}
