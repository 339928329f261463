//! What lies in an inbox.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::container::{localise, qualify};
use bulkhead_base::{Errno, Ids, Result};
use bulkhead_socket::Control;
use bulkhead_vfs::{Caller, Fd, Source};
use linux_raw_sys::general::{CAP_SETGID, CAP_SETUID};
use linux_raw_sys::net::{SCM_CREDENTIALS, SCM_RIGHTS, SOL_SOCKET};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::flight::Parcel;
use crate::socket::UnixSocket;

/// What a message costs its sender besides its bytes.
const OVERHEAD: usize = 256;
/// Linux's `SCM_MAX_FD`.
const MOST_FILES: usize = 253;

/// A `struct ucred`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Author {
    process: u32,
    user: u32,
    group: u32,
}

/// What a message holds besides its bytes.
#[derive(Clone)]
pub struct Enclosures {
    pub author: Author,
    pub parcel: Option<Arc<Parcel>>,
}

pub struct Message {
    bytes: Vec<u8>,
    /// How much of a stream's message has been read.
    pub taken: usize,
    /// It is, or was, the urgent byte.
    pub is_mark: bool,
    pub arrival: u64,
    pub sender: Arc<UnixSocket>,
    pub enclosures: Enclosures,
}

impl Message {
    pub fn new(
        sender: &UnixSocket,
        source: &mut Source,
        length: usize,
        enclosures: Enclosures,
    ) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length)?;
        bytes.resize(length, 0);
        let taken = source.take(&mut bytes)?;
        bytes.truncate(taken);
        sender.charged.fetch_add(taken + OVERHEAD, SeqCst);
        Ok(Self {
            bytes,
            taken: 0,
            is_mark: false,
            arrival: 0,
            sender: sender.shared(),
            enclosures,
        })
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        let (sender, cost) = (&self.sender, self.bytes.len() + OVERHEAD);
        let before = sender.charged.fetch_sub(cost, SeqCst);
        if !sender.is_writable_with(before) && sender.is_writable_with(before - cost) {
            sender.common.writable.wake_all();
        }
    }
}

impl Enclosures {
    pub fn gather(caller: &Caller, control: &[Control]) -> Result<Self> {
        let (who, process) = (&caller.credentials, caller.owner.process_id());
        let mut author = Author { process, user: who.user.real, group: who.group.real };
        let mut files = Vec::new();
        for Control { kind, data, .. } in control.iter().filter(|item| item.level == SOL_SOCKET) {
            match *kind {
                SCM_RIGHTS if files.len() + data.len() / size_of::<Fd>() <= MOST_FILES => {
                    for &number in data.as_chunks().0 {
                        files.push(caller.descriptors.get_any(Fd(i32::from_ne_bytes(number)))?);
                    }
                }
                SCM_CREDENTIALS => {
                    author = Author::read_from_bytes(data).map_err(|_| Errno::EINVAL)?;
                    author.check(caller)?;
                }
                _ => return Err(Errno::EINVAL),
            }
        }
        let parcel = (!files.is_empty()).then(|| Parcel::wrap(caller, files)).transpose()?;
        Ok(Self { author: Author { process: qualify(process), ..author }, parcel })
    }
}

impl Author {
    /// As the receiver is to see it.
    pub fn localised(self) -> Self {
        Author { process: localise(self.process), ..self }
    }

    /// No compartment has `CAP_SYS_ADMIN`, which it takes to name another process.
    fn check(self, caller: &Caller) -> Result<()> {
        if [self.user, self.group].contains(&u32::MAX) {
            return Err(Errno::EINVAL);
        }
        let who = &caller.credentials;
        let may_be = |id, own: Ids, capability| own.include(id) || who.is_capable(capability);
        let is_honest = self.process == caller.owner.process_id()
            && may_be(self.user, who.user, CAP_SETUID)
            && may_be(self.group, who.group, CAP_SETGID);
        is_honest.then_some(()).ok_or(Errno::EPERM)
    }
}
