//! File systems that a server keeps: the host's folders, volumes, and what programs mount through
//! `/dev/fuse`. All speak [FUSE](bulkhead_abi::fuse), each through a [`Service`] of its own kind.
//!
//! Names and attributes are cached for as long as the server allows. Contents are not, so a read or a
//! write is a request, and only a mapping has a [copy](mirror). Whatever is dropped sends its last
//! requests without waiting for a program, since that program may be the one that drops it.

mod attributes;
mod connection;
mod device;
mod handle;
mod listing;
mod locks;
mod message;
mod mirror;
mod names;
mod node;
mod queue;
mod transfer;

use alloc::string::String;
use alloc::sync::Arc;

use bulkhead_base::{Errno, Once, Result, Sleeper};

pub(crate) use self::connection::{Attachment, Connection};
pub(crate) use self::device::{DEVICE, Device};
pub(crate) use self::handle::Handle;
pub(crate) use self::locks::Wish;
pub use self::message::{Message, accept, accept_from};
pub(crate) use self::node::Served;
use crate::{Owner, Sink};

/// The way to a server.
pub trait Service: Send + Sync {
    /// How much data one request or reply may carry.
    fn most_data(&self) -> usize;

    /// What has been cached holds only while this stays the same.
    fn epoch(&self) -> u64;

    /// Waits for the reply, and passes it to [`accept`] or [`accept_from`].
    fn call(&self, message: Message, answer: &mut Sink) -> Result<()>;

    /// For a request that has no reply, or one that is of no interest. It comes before later ones.
    fn post(&self, message: Message);
}

/// How a server is to be treated.
#[derive(Default)]
pub struct Terms {
    /// For `/proc/mounts`. The options each start with a comma.
    pub source: String,
    pub type_name: String,
    pub options: String,
    /// A program of this compartment. It has no other client, and may never answer.
    pub is_program: bool,
    /// Nothing changes there without a new epoch, and nobody else uses a file that we have claimed.
    pub is_coherent: bool,
    /// Without `default_permissions`, the server alone decides who may do what.
    pub judges_access: bool,
    /// Without `allow_other`, only this user gets in.
    pub only_user: Option<u32>,
}

/// The thread that is running, for a wait that only its death can end.
pub struct Asker {
    pub sleeper: Arc<Sleeper>,
    pub owner: Arc<dyn Owner>,
    pub uid: u32,
    pub gid: u32,
}

/// It gives `None` for a thread that runs no program.
pub static CURRENT_ASKER: Once<fn() -> Option<Asker>> = Once::unset();

fn asker() -> Option<Asker> {
    CURRENT_ASKER.get().and_then(|current| current())
}

/// For the pages of a mirror or a desk: it is memory that is short, and not the server's room.
pub fn as_memory(errno: Errno) -> Errno {
    if errno == Errno::ENOSPC { Errno::ENOMEM } else { errno }
}
