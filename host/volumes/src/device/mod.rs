//! The far end of the node's block devices: NBD exports, in which each open file has a slot.
//!
//! One thread reads requests, and does the reads and writes itself. Each slot has another for what
//! may take long.

mod handshake;
mod requests;
mod slot;
#[cfg(test)]
mod tests;
mod wire;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use bulkhead_abi::storage::{BLOCK_SIZE, MAX_DISK_BLOCKS, MAX_DISKS};
use rustix::net::sockopt::set_socket_send_buffer_size;

use self::slot::Backing;

/// Room for a whole batch, if the host allows so much.
const SOCKET_BUFFER: usize = 2 << 20;

#[derive(Clone, Default)]
pub struct Device(Arc<Mutex<Vec<Option<Arc<Backing>>>>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Durable,
    /// Nothing reads the file after a crash, so it is never synced.
    Scratch,
}

/// Dropping it empties the slot, and may take as long as closing the file does.
pub struct Slot {
    device: Device,
    pub index: u32,
    pub blocks: u64,
}

impl Device {
    /// Returns the end of a socket for QEMU, which is served until it is closed. It reaches only the
    /// disks of that kind.
    pub fn connect(&self, kind: Durability) -> io::Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        for end in [&ours, &theirs] {
            set_socket_send_buffer_size(end, SOCKET_BUFFER)?;
        }
        let device = self.clone();
        thread::Builder::new().name("disks".into()).spawn(move || {
            let _ = handshake::greet(&ours).and_then(|()| requests::serve(&device, kind, &ours));
            // The slots' threads may hold it open.
            let _ = ours.shutdown(std::net::Shutdown::Both);
        })?;
        Ok(theirs.into())
    }

    /// The disk is as long as the file is now.
    pub fn insert(&self, file: File, durability: Durability) -> io::Result<Slot> {
        let blocks = MAX_DISK_BLOCKS.min(file.metadata()?.len() / BLOCK_SIZE);
        let backing = Arc::new(Backing::new(file, blocks * BLOCK_SIZE, durability)?);
        let mut slots = self.slots();
        let index = slots.iter().position(Option::is_none).unwrap_or(slots.len());
        if index == MAX_DISKS {
            return Err(io::Error::other(format!("the node has {MAX_DISKS} disks already")));
        }
        if index == slots.len() {
            slots.push(None);
        }
        slots[index] = Some(backing);
        Ok(Slot { device: self.clone(), index: index as u32, blocks })
    }

    fn backing(&self, index: u64) -> Option<Arc<Backing>> {
        self.slots().get(index as usize)?.clone()
    }

    fn slots(&self) -> MutexGuard<'_, Vec<Option<Arc<Backing>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let backing = self.device.slots()[self.index as usize].take();
        // Its thread may keep the file open a little longer, but changes none of its bytes.
        let _ = backing.map(|backing| backing.file.unlock());
    }
}
