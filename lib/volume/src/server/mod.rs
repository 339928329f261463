//! Serves one volume to clients that may send anything.

mod attributes;
mod clients;
mod dispatch;
mod locks;
mod message;
mod names;
mod open;
mod transfers;

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::mem::take;

use bulkhead_abi::fuse::{MAX_MESSAGE, Operation, Reply, Request, Transfer};
use bulkhead_disk::Disk;
use linux_raw_sys::errno::{EINVAL, ENOSYS, ENOTCONN, EROFS};
use zerocopy::FromBytes;

use self::clients::Clients;
use self::dispatch::is_change;
use self::locks::Locks;
use self::message::Call;
pub use self::message::Desk;
use crate::error::{Fault, require};
use crate::volume::Volume;
use crate::{DeskFailed, Error};

/// A request up to this length is fetched in one go.
const SHORT_REQUEST: usize = 1024;
const WRITE_HEADER: usize = size_of::<Request>() + size_of::<Transfer>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served {
    /// Whether what other clients have cached of names or attributes is now stale.
    pub has_changed: bool,
}

pub struct Server<D> {
    volume: Volume<D>,
    clients: Clients,
    locks: Locks,
    /// Nodes with no names, which some client still holds.
    unlinked: BTreeSet<u64>,
    /// A node that is known to have no file capability, so that a run of writes looks only once.
    unprivileged: Option<u64>,
    /// The latest nodes to be synchronised, whose removal is made durable too. A database may
    /// commit by removing its journal, and not synchronise the directory.
    synchronised: VecDeque<u64>,
    request: Vec<u8>,
    reply: Vec<u8>,
}

/// Leaves the data of a long write on the desk.
fn fetch(desk: &mut impl Desk, length: usize, bytes: &mut Vec<u8>) -> Result<(), DeskFailed> {
    let first = if length <= SHORT_REQUEST { length } else { WRITE_HEADER };
    bytes.resize(first, 0);
    desk.read(0, bytes)?;
    let is_write = |(request, _): (Request, _)| request.operation == Operation::Write as u32;
    if (first + 1..=MAX_MESSAGE).contains(&length)
        && !Request::read_from_prefix(bytes).is_ok_and(is_write)
    {
        bytes.resize(length, 0);
        desk.read(first, &mut bytes[first..])?;
    }
    Ok(())
}

impl<D: Disk> Server<D> {
    /// Freeing what the last server left may make it dirty.
    pub fn open(disk: D) -> Result<Self, Error> {
        let mut volume = Volume::open(disk)?;
        match volume.recover() {
            Ok(()) | Err(Error::Full) => {}
            Err(error) => return Err(error),
        }
        let (clients, locks, unlinked, unprivileged, synchronised, request, reply) =
            Default::default();
        Ok(Server { volume, clients, locks, unlinked, unprivileged, synchronised, request, reply })
    }

    pub fn connect(&mut self, client: u32, is_read_only: bool) {
        self.disconnect(client);
        self.clients.add(client, is_read_only);
    }

    pub fn disconnect(&mut self, client: u32) {
        if self.clients.remove(client) {
            self.locks.drop_client(client);
            self.unlinked.clone().into_iter().for_each(|node| self.reap(node));
        }
    }

    /// `now` is in nanoseconds since the epoch. If the desk fails, the request may have taken effect.
    pub fn serve(
        &mut self,
        client: u32,
        desk: &mut impl Desk,
        length: usize,
        now: u64,
    ) -> Result<Served, DeskFailed> {
        let (mut bytes, mut reply) = (take(&mut self.request), take(&mut self.reply));
        fetch(desk, length, &mut bytes)?;
        reply.clear();
        reply.resize(size_of::<Reply>(), 0);
        let (request, rest) = Request::read_from_prefix(&bytes).unwrap_or_default();
        let is_read_only = self.clients.is_read_only(client).unwrap_or(true);
        let mut call = Call {
            client,
            is_read_only,
            now,
            request,
            rest,
            desk,
            reply: &mut reply,
            delivered: 0,
        };

        let admitted = self.admit(&call, length);
        let mut result = admitted.and_then(|operation| self.dispatch(operation, &mut call));
        if result == Err(Fault::Volume(Error::Full)) && self.reclaim() {
            call.rest = rest;
            result = admitted.and_then(|operation| self.dispatch(operation, &mut call));
        }
        let errno = match result {
            Ok(()) => None,
            Err(Fault::Refused(errno)) => Some(errno),
            Err(Fault::Volume(error)) => {
                self.volume.note(error);
                Some(error.errno())
            }
            Err(Fault::Desk) => return Err(DeskFailed),
        };
        if request.operation != Operation::Forget as u32 {
            call.finish(errno)?;
        }
        (self.request, self.reply) = (bytes, reply);
        // What the volume cut short may have been done in part.
        let has_changed =
            admitted.is_ok_and(is_change) && !matches!(result, Err(Fault::Refused(_)));
        Ok(Served { has_changed })
    }

    fn admit(&self, call: &Call, length: usize) -> Result<Operation, Fault> {
        require(self.clients.is_read_only(call.client).is_some(), ENOTCONN)?;
        let is_whole = (size_of::<Request>()..=MAX_MESSAGE).contains(&length);
        require(is_whole && call.request.length as usize == length, EINVAL)?;
        let operation =
            Operation::from_number(call.request.operation).ok_or(Fault::Refused(ENOSYS))?;
        if is_change(operation) {
            require(!call.is_read_only, EROFS)?;
            self.volume.check_health()?;
        }
        Ok(operation)
    }

    /// Makes everything durable.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.volume.commit().inspect_err(|&error| self.volume.note(error))
    }

    /// Whether a commit has anything to do. After a failure it has not.
    pub fn is_dirty(&self) -> bool {
        self.volume.failure.is_none() && self.volume.is_dirty()
    }

    /// The damage or the I/O error after which nothing more is written.
    pub fn failure(&self) -> Option<&Error> {
        self.volume.failure.as_ref()
    }

    #[cfg(test)]
    pub(crate) fn volume(&mut self) -> &mut Volume<D> {
        &mut self.volume
    }

    fn destroy(&mut self, node: u64) {
        self.unlinked.remove(&node);
        if let Err(error) = self.volume.destroy(node) {
            self.volume.note(error);
        }
    }

    /// Frees a node if it has no names, and no client holds it.
    fn reap(&mut self, node: u64) {
        if self.unlinked.contains(&node) && !self.clients.is_held(node) {
            self.destroy(node);
        }
    }

    /// Frees deleted files that no client has open, so that an idle client's cache cannot keep the
    /// volume full. Says whether there were any.
    fn reclaim(&mut self) -> bool {
        let mut nodes = self.unlinked.clone();
        nodes.retain(|&node| self.clients.handles_of(node).next().is_none());
        nodes.iter().for_each(|&node| self.destroy(node));
        !nodes.is_empty()
    }
}
