//! System V's three kinds of object. Their numbers are from <linux/ipc.h> and its neighbours.

pub mod messages;
pub(crate) mod operations;
mod permissions;
mod registry;
pub mod segments;
pub mod semaphores;

use bulkhead_base::clock::{SECOND, realtime};
use bulkhead_base::{Form, argument, names};

pub use self::permissions::Permissions;

const IPC_PRIVATE: i32 = 0;

const IPC_CREAT: u32 = 0o1000;
const IPC_EXCL: u32 = 0o2000;
const IPC_NOWAIT: u32 = 0o4000;

const IPC_RMID: u32 = 0;
const IPC_SET: u32 = 1;
const IPC_STAT: u32 = 2;
const IPC_INFO: u32 = 3;

/// What the calls that end in `get` take: flags, and nine bits of permissions.
#[derive(Clone, Copy)]
pub struct GetFlags(u32);

argument!(GetFlags, Form::Octal, |value| GetFlags(value as u32));

/// What the calls that end in `ctl` take.
#[derive(Clone, Copy)]
pub struct Command(u32);

argument!(Command, Form::Choice(names![IPC_RMID, IPC_SET, IPC_STAT, IPC_INFO]), |value| {
    Command(value as u32)
});

/// These objects keep their times in whole seconds.
fn now() -> u64 {
    realtime() / SECOND
}
