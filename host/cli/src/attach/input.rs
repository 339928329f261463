//! Feeds our standard input to the compartment, reading no more than it has credit for.

use std::sync::mpsc;
use std::{io, thread};

use bulkhead_abi::channel::{Lane, MAX_PAYLOAD};
use bulkhead_node::client::Sender;
use bulkhead_node::protocol::Input;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::output::warn;

/// Dropping it ends the feeding.
pub struct Stdin(mpsc::Sender<u32>);

impl Stdin {
    pub fn start(daemon: Sender) -> io::Result<Self> {
        let (grant, grants) = mpsc::channel();
        thread::Builder::new().spawn(move || feed(&daemon, &grants))?;
        Ok(Self(grant))
    }

    pub fn grant(&self, credit: u32) {
        let _ = self.0.send(credit);
    }
}

fn feed(daemon: &Sender, grants: &mpsc::Receiver<u32>) {
    let mut buffer = vec![0; MAX_PAYLOAD];
    let mut credit = Lane::Stdin.window();
    loop {
        credit += grants.try_iter().sum::<u32>();
        while credit == 0 {
            let Ok(granted) = grants.recv() else { return };
            credit = granted;
        }
        match read(&mut buffer[..MAX_PAYLOAD.min(credit as usize)]) {
            Ok(0) => break,
            Ok(count) => {
                credit -= count as u32;
                daemon.send(&Input::Stdin(buffer[..count].to_vec()));
            }
            Err(error) => {
                warn(format_args!("cannot read standard input: {error}"));
                break;
            }
        }
    }
    daemon.send(&Input::StdinEnd);
}

/// Our caller may have left the descriptor non-blocking.
fn read(buffer: &mut [u8]) -> Result<usize, Errno> {
    let stdin = rustix::stdio::stdin();
    loop {
        match rustix::io::read(stdin, &mut *buffer) {
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None),
            Err(Errno::INTR) => {}
            result => return result,
        }
    }
}
