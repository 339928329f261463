//! The file behind a slot, and the thread that does its slow work.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use zerocopy::big_endian::U64;

use super::Durability;
use super::wire::{Failure, Replies};
use crate::file_disk::reserve;

/// More than the sixteen requests that QEMU ever has outstanding.
const MAX_CHORES: usize = 64;

pub enum Chore {
    Sync,
    Reserve(Range<u64>),
}

type Order = (Chore, U64, Arc<Replies>);

pub struct Backing {
    pub file: Arc<File>,
    pub size: u64,
    pub durability: Durability,
    chores: SyncSender<Order>,
}

impl Backing {
    pub fn new(file: File, size: u64, durability: Durability) -> io::Result<Self> {
        let (file, (chores, orders)) = (Arc::new(file), sync_channel(MAX_CHORES));
        let shared = file.clone();
        thread::Builder::new().name("disk".into()).spawn(move || work(&shared, orders))?;
        Ok(Self { file, size, durability, chores })
    }

    /// The slot's thread sends the reply.
    pub fn defer(&self, chore: Chore, cookie: U64, replies: &Arc<Replies>) -> io::Result<()> {
        self.chores.send((chore, cookie, replies.clone())).or(Err(ErrorKind::BrokenPipe.into()))
    }
}

fn work(file: &File, orders: Receiver<Order>) {
    // Linux reports a failed write-back once, and then takes the lost pages for clean.
    let mut synced = Ok(());
    for (chore, cookie, replies) in orders {
        let result = match chore {
            Chore::Sync => {
                synced = synced.and_then(|()| file.sync_data().map_err(Failure::from));
                synced
            }
            Chore::Reserve(range) => reserve(file, range).map_err(Failure::from),
        };
        let _ = replies.answer(cookie, result);
    }
}
