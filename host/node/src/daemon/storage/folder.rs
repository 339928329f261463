//! A folder's session, and the thread that serves it.
//!
//! The daemon's thread gathers requests, and wakes this one only for a whole one. It gives no credit
//! while a whole one waits, so what is gathered is at most a message and a window long.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::fuse::{MAX_MESSAGE, Request};
use bulkhead_folders::Folder;
use zerocopy::FromBytes;

use crate::daemon::channel::Channel;
use crate::daemon::lane::{FromNode, ToNode};
use crate::daemon::outbox::Outbox;
use crate::daemon::wire::Body;

/// Dropping it ends the thread.
pub struct FolderSession {
    pub compartment: u32,
    number: u32,
    shared: Arc<Shared>,
}

struct Shared {
    lanes: Mutex<Lanes>,
    changed: Condvar,
}

struct Lanes {
    requests: FromNode,
    gathered: Vec<u8>,
    /// Only the folder's thread flushes it, which keeps its frames in order.
    replies: ToNode,
    is_over: bool,
}

impl FolderSession {
    pub fn open(
        number: u32,
        compartment: u32,
        folder: Folder,
        channel: Channel,
    ) -> io::Result<Self> {
        let lanes = Lanes {
            requests: FromNode::new(number, Lane::Stdout),
            gathered: Vec::new(),
            replies: ToNode::new(number, Lane::Stdin),
            is_over: false,
        };
        let shared = Arc::new(Shared { lanes: Mutex::new(lanes), changed: Condvar::new() });
        let server = Server { shared: shared.clone(), channel, outbox: Outbox::default() };
        thread::Builder::new().name("folder".into()).spawn(move || server.run(folder))?;
        Ok(Self { compartment, number, shared })
    }

    pub fn on_frame(&self, lane: Lane, body: Body, outbox: &Outbox) {
        let mut lanes = self.shared.lock();
        let has_work = match (lane, body) {
            _ if lanes.is_over => return,
            (Lane::Stdout, Body::Data(data)) => lanes.gather(data, outbox),
            (Lane::Stdin, Body::Credit(count)) => {
                lanes.is_over = lanes.replies.on_credit(count).is_err();
                !lanes.replies.is_flushed()
            }
            (Lane::Stdout, Body::End) | (Lane::Stdin, Body::Close) => {
                lanes.is_over = true;
                false
            }
            _ => false,
        };
        let must_wake = has_work || lanes.is_over;
        drop(lanes);
        if must_wake {
            self.shared.changed.notify_one();
        }
    }

    /// For when its compartment has exited, which cannot be freed while these rings hold anything.
    pub fn close(self, outbox: &Outbox) {
        for lane in Lane::ALL.into_iter().filter(|lane| lane.to_host()) {
            let mut lane = FromNode::new(self.number, lane);
            lane.close();
            lane.flush(outbox);
        }
    }
}

impl Drop for FolderSession {
    fn drop(&mut self) {
        self.shared.lock().is_over = true;
        self.shared.changed.notify_one();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Lanes> {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` once the session is over.
    fn wait_for(&self, is_ready: impl Fn(&Lanes) -> bool) -> Option<MutexGuard<'_, Lanes>> {
        let lanes =
            self.changed.wait_while(self.lock(), |lanes| !lanes.is_over && !is_ready(lanes));
        lanes.ok().filter(|lanes| !lanes.is_over)
    }
}

impl Lanes {
    /// Returns whether a request is waiting.
    fn gather(&mut self, data: &[u8], outbox: &Outbox) -> bool {
        if self.requests.on_data(data.len()).is_err() {
            self.is_over = true;
            return false;
        }
        self.gathered.extend(data);
        let is_waiting = self.has_request();
        if !is_waiting {
            self.give_credit(outbox);
        }
        is_waiting
    }

    /// One that makes no sense counts.
    fn has_request(&self) -> bool {
        first_length(&self.gathered) != Ok(None)
    }

    fn give_credit(&mut self, outbox: &Outbox) {
        self.requests.consume(u32::MAX);
        self.requests.flush(outbox);
    }
}

#[derive(PartialEq, Eq)]
struct Nonsense;

/// The length of the first request, once it is whole.
fn first_length(bytes: &[u8]) -> Result<Option<usize>, Nonsense> {
    let Ok((header, _)) = Request::read_from_prefix(bytes) else { return Ok(None) };
    let length = header.length as usize;
    let makes_sense = (size_of::<Request>()..=MAX_MESSAGE).contains(&length);
    makes_sense.then_some((length <= bytes.len()).then_some(length)).ok_or(Nonsense)
}

struct Server {
    shared: Arc<Shared>,
    channel: Channel,
    outbox: Outbox,
}

impl Server {
    fn run(self, mut folder: Folder) {
        let (mut batch, mut reply) = (Vec::new(), Vec::new());
        while self.serve(&mut folder, &mut batch, &mut reply).is_some() {}
        drop(folder);

        let mut lanes = self.shared.lock();
        (lanes.is_over, lanes.gathered) = (true, Vec::new());
        lanes.requests.close();
        lanes.requests.flush(&self.outbox);
        lanes.replies.abort();
        lanes.replies.flush(&self.outbox);
        drop(lanes);
        let _ = self.channel.send(&self.outbox.take());
    }

    /// Answers all the whole requests that there are. `None` ends the session.
    fn serve(&self, folder: &mut Folder, batch: &mut Vec<u8>, reply: &mut Vec<u8>) -> Option<()> {
        self.take(batch)?;
        let mut rest = &batch[..];
        while let Some(length) = first_length(rest).ok()? {
            reply.clear();
            folder.serve(rest.split_off(..length)?, reply);
            self.send(reply)?;
        }
        Some(())
    }

    fn take(&self, batch: &mut Vec<u8>) -> Option<()> {
        let mut lanes = self.shared.wait_for(Lanes::has_request)?;
        let mut whole = 0;
        while let Some(length) = first_length(&lanes.gathered[whole..]).ok()? {
            whole += length;
        }
        batch.clear();
        std::mem::swap(batch, &mut lanes.gathered);
        lanes.gathered.extend(batch.drain(whole..));
        lanes.give_credit(&self.outbox);
        Some(())
    }

    fn send(&self, reply: &[u8]) -> Option<()> {
        let mut lanes = self.shared.lock();
        lanes.replies.write(reply);
        loop {
            lanes.replies.flush(&self.outbox);
            let is_done = lanes.replies.is_flushed();
            drop(lanes);
            self.channel.send(&self.outbox.take()).ok()?;
            if is_done {
                return Some(());
            }
            lanes = self.shared.wait_for(|lanes| lanes.replies.has_credit())?;
        }
    }
}
