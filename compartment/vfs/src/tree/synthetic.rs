//! File systems whose contents are computed, such as `/proc`. Nothing is cached: each lookup asks
//! again and makes a new node.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_image::{FileType, MAX_NAME};
use linux_raw_sys::general::{S_IFDIR, S_IFLNK, S_IFREG};

use super::{Dentry, Location};
use crate::bytes::{Bytes, Key, mix};
use crate::file::Setting;
use crate::node::{Body, Node, Ownership};
use crate::{Caller, FileOperations, OpenFlags};

/// A directory. Its methods may use the descriptor tables, views and locations of any process.
pub trait Synthetic: Send + Sync {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry>;

    /// Without `.` and `..`.
    fn list(&self, caller: &Caller) -> Vec<(Vec<u8>, FileType)>;

    /// The user and group that own the directory, and the files and links in it.
    fn owner(&self) -> (u32, u32) {
        (0, 0)
    }

    /// The id of the process that it stands for, as a pidfd would.
    fn process_id(&self) -> Result<u32> {
        Err(Errno::EBADF)
    }
}

/// Runs for the first read of an open file, and again for each read from the start.
pub type Generator = Box<dyn Fn(&Caller) -> Result<Vec<u8>> + Send + Sync>;

/// Gets the bytes of one write, up to a page of them.
pub type Acceptor = Box<dyn Fn(&Caller, &[u8]) -> Result<()> + Send + Sync>;

/// Runs for each `open` that the file's permissions allow.
pub type Opener = Box<dyn Fn(&Caller, OpenFlags) -> Result<Arc<dyn FileOperations>> + Send + Sync>;

pub enum Entry {
    Directory(Arc<dyn Synthetic>),
    Text(Generator),
    /// A regular file with operations of its own.
    Special {
        permissions: u32,
        open: Opener,
    },
    Link(Vec<u8>),
    /// A link that reads as `text`, and leads to `target` whatever that says.
    Magic {
        text: Vec<u8>,
        target: Location,
        permissions: u32,
    },
}

impl Entry {
    pub fn text(generate: impl Fn(&Caller) -> Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        Entry::Text(Box::new(generate))
    }

    /// A text that the directory's owner may also write.
    pub fn setting(generate: Generator, accept: Acceptor) -> Self {
        let handlers = Arc::new((generate, accept));
        let open: Opener = Box::new(move |_, _| Ok(Arc::new(Setting::new(handlers.clone()))));
        Entry::Special { permissions: 0o644, open }
    }

    /// A text that is decided on, or refused, by who opens it, and not by who reads it.
    pub fn guarded(
        permissions: u32,
        admit: impl Fn(&Caller) -> Result<Generator> + Send + Sync + 'static,
    ) -> Self {
        let open: Opener = Box::new(move |caller, _| {
            let refuse: Acceptor = Box::new(|_, _| Err(Errno::EINVAL));
            Ok(Arc::new(Setting::new(Arc::new((admit(caller)?, refuse)))))
        });
        Entry::Special { permissions, open }
    }

    pub(super) fn into_node(self, number: u64, (uid, gid): (u32, u32)) -> Arc<Node> {
        let mut owner = Ownership { uid, gid };
        let (mode, body) = match self {
            Entry::Directory(directory) => {
                (owner.uid, owner.gid) = directory.owner();
                (S_IFDIR | 0o555, Body::Synthetic(directory))
            }
            Entry::Text(generator) => (S_IFREG | 0o444, Body::Text(generator)),
            Entry::Special { permissions, open } => (S_IFREG | permissions, Body::Special(open)),
            Entry::Link(text) => (S_IFLNK | 0o777, Body::Symlink(Bytes::copy(&text))),
            Entry::Magic { text, target, permissions } => {
                let is_magic = matches!(target.node().body, Body::Magic { .. });
                let (text, target) = (Bytes::copy(&text), (!is_magic).then_some(target));
                (S_IFLNK | permissions, Body::Magic { text, target })
            }
        };
        let is_directory = matches!(body, Body::Synthetic(_));
        let node = Node::new(number, mode, owner, body);
        // One is how a directory says that it has not counted its subdirectories.
        node.change_links(|_| is_directory.then_some(1));
        node
    }
}

/// The same for every lookup of a path. It has 53 bits, so that it survives in JavaScript.
pub(crate) fn child_number(parent: u64, name: &[u8]) -> u64 {
    (mix(parent, Key::new(name).hash) >> 11).max(2)
}

impl Location {
    /// See [`Synthetic::process_id`].
    pub fn process_id(&self) -> Result<u32> {
        let Body::Synthetic(directory) = &self.node().body else { return Err(Errno::EBADF) };
        directory.process_id()
    }

    #[inline(never)]
    pub(super) fn synthetic_child(
        &self,
        directory: &dyn Synthetic,
        caller: &Caller,
        name: &[u8],
    ) -> Result<Arc<Dentry>> {
        if name.len() > MAX_NAME {
            return Err(Errno::ENAMETOOLONG);
        }
        let number = child_number(self.node().number, name);
        let node = directory.lookup(caller, name)?.into_node(number, directory.owner());
        Ok(Dentry::new(Some(&self.dentry), Bytes::copy(name), node))
    }
}
