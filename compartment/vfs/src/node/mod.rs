//! A file of any type, apart from its names.

mod acl;
mod attributes;
mod contents;
mod extras;
mod flags;
mod holes;
mod permission;
mod quota;
mod reserve;
mod status;
mod table;
mod times;
mod uses;
mod xattr;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_image::{Device, FileType, Inode};
use linux_raw_sys::general::{PATH_MAX, S_IFDIR, S_IFLNK, S_IFMT};

pub(crate) use self::contents::Contents;
pub(crate) use self::permission::keeps_set_group_id;
pub(crate) use self::quota::Quota;
pub(crate) use self::reserve::Allowance;
pub use self::status::Status;
pub(crate) use self::table::{Populate, Table};
pub use self::times::NewTime;
use self::times::Times;
pub(crate) use self::uses::Use;
use self::uses::Uses;
use crate::bytes::Bytes;
use crate::file::Pipe;
use crate::served::Served;
use crate::{FileOperations, Generator, Location, Opener, Synthetic};

/// The attributes are atomic so that a path walk and `stat` take no lock for them.
pub(crate) struct Node {
    pub number: u64,
    /// Above its sixteen bits are those of the [`extras::Extra`]s.
    mode: AtomicU32,
    uid: AtomicU32,
    gid: AtomicU32,
    links: AtomicU32,
    pub times: Times,
    /// Whether the table of file locks has any for this node.
    pub has_locks: AtomicBool,
    /// Set for a file from `O_TMPFILE` until it gets its first name.
    pub awaits_name: AtomicBool,
    /// For `FS_IOC_GETFLAGS`.
    flags: AtomicU8,
    /// For `F_GET_RW_HINT`.
    pub write_hint: AtomicU8,
    /// The changes that its marks want to hear of.
    pub marked_for: AtomicU32,
    pub uses: Uses,
    /// `None` until it has had any. Its lock also orders changes of mode and owner.
    xattrs: Mutex<Option<xattr::List>>,
    pub body: Body,
    served: Option<Box<Served>>,
}

pub(crate) enum Body {
    Directory(Box<Mutex<Table>>),
    Regular(Contents),
    /// A regular file whose contents a server keeps.
    Served,
    Symlink(Bytes),
    Fifo(Arc<Pipe>),
    Device(Device),
    /// Whoever opens it gets these same operations.
    Stream(Arc<dyn FileOperations>),
    /// It cannot be opened by path: a socket, or the node behind an event counter.
    Inert,
    Synthetic(Arc<dyn Synthetic>),
    Text(Generator),
    Special(Opener),
    /// The target is never a magic link, or a program could chain them and overflow the stack
    /// when the chain is dropped.
    Magic {
        text: Bytes,
        target: Option<Location>,
    },
}

impl Body {
    pub fn empty_directory() -> Self {
        Body::Directory(Box::new(Mutex::new(Table::over(None))))
    }

    /// For a type that has no contents.
    pub fn special(file_type: FileType, device: Device) -> Self {
        match file_type {
            FileType::Fifo => Body::Fifo(Arc::default()),
            FileType::CharacterDevice | FileType::BlockDevice => Body::Device(device),
            _ => Body::Inert,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Ownership {
    pub uid: u32,
    pub gid: u32,
}

impl Ownership {
    pub const ROOT: Self = Self { uid: 0, gid: 0 };

    pub fn of(credentials: &bulkhead_base::Credentials) -> Self {
        Self { uid: credentials.user.filesystem, gid: credentials.group.filesystem }
    }
}

impl Node {
    /// Its link count is that of a node with one name.
    pub fn new(number: u64, mode: u32, owner: Ownership, body: Body) -> Arc<Self> {
        let links = if mode & S_IFMT == S_IFDIR { 2 } else { 1 };
        Self::with(number, mode, owner, links, Times::now(), (body, None))
    }

    pub fn new_served(
        number: u64,
        mode: u32,
        owner: Ownership,
        body: Body,
        it: Served,
    ) -> Arc<Self> {
        Self::with(number, mode, owner, 1, Times::now(), (body, Some(Box::new(it))))
    }

    pub fn from_image(inode: Inode<'static>) -> Result<Arc<Self>> {
        let body = match inode.file_type() {
            FileType::Directory => {
                let lower = inode.directory().ok_or(Errno::EIO)?;
                Body::Directory(Box::new(Mutex::new(Table::over(Some(lower)))))
            }
            FileType::Regular => {
                let bytes = Bytes::Static(inode.data().ok_or(Errno::EIO)?);
                Body::Regular(Contents::fixed(bytes, inode.data_offset()))
            }
            FileType::Symlink => {
                let target = inode.symlink_target().filter(|text| text.len() < PATH_MAX as usize);
                Body::Symlink(Bytes::Static(target.ok_or(Errno::EIO)?))
            }
            special => Body::special(special, inode.rdev()),
        };
        let owner = Ownership { uid: inode.uid(), gid: inode.gid() };
        let (number, links) = (inode.number().0.into(), inode.nlink().max(1));
        let node = Self::with(
            number,
            inode.mode() & 0xffff,
            owner,
            links,
            Times::at(inode.mtime()),
            (body, None),
        );
        if inode.xattrs().next().is_some() {
            node.load_xattrs(inode)?;
        }
        Ok(node)
    }

    #[inline]
    fn with(
        number: u64,
        mode: u32,
        owner: Ownership,
        links: u32,
        times: Times,
        (body, served): (Body, Option<Box<Served>>),
    ) -> Arc<Self> {
        Arc::new(Self {
            number,
            mode: mode.into(),
            uid: owner.uid.into(),
            gid: owner.gid.into(),
            links: links.into(),
            times,
            has_locks: false.into(),
            awaits_name: false.into(),
            flags: 0.into(),
            write_hint: 0.into(),
            marked_for: 0.into(),
            uses: Uses::default(),
            xattrs: Mutex::new(None),
            body,
            served,
        })
    }

    #[inline]
    pub fn mode(&self) -> u32 {
        self.mode.load(Relaxed) & 0xffff
    }

    #[inline]
    pub fn owner(&self) -> Ownership {
        Ownership { uid: self.uid.load(Relaxed), gid: self.gid.load(Relaxed) }
    }

    /// `None` for the node behind an event counter, which has no type on Linux either.
    #[inline]
    pub fn file_type(&self) -> Option<FileType> {
        FileType::from_mode(self.mode())
    }

    #[inline]
    pub fn is_directory(&self) -> bool {
        self.mode() & S_IFMT == S_IFDIR
    }

    #[inline]
    pub fn is_symlink(&self) -> bool {
        self.mode() & S_IFMT == S_IFLNK
    }

    #[inline]
    pub fn contents(&self) -> Option<&Contents> {
        if let Body::Regular(contents) = &self.body { Some(contents) } else { None }
    }

    #[inline]
    pub fn is_regular(&self) -> bool {
        matches!(self.body, Body::Regular(_) | Body::Served)
    }

    #[inline]
    pub fn served(&self) -> Option<&Served> {
        self.served.as_deref()
    }

    /// Of a regular file.
    pub fn size(&self) -> u64 {
        let served = || self.served().map_or(0, |served| served.size.load(Relaxed));
        self.contents().map_or_else(served, Contents::size)
    }

    /// As a server has reported them.
    pub fn set_permissions(&self, mode: u32, owner: Ownership) {
        self.mode.update(Relaxed, Relaxed, |old| old & !0o7777 | mode & 0o7777);
        self.uid.store(owner.uid, Relaxed);
        self.gid.store(owner.gid, Relaxed);
    }

    /// A directory's is zero once it has been removed, and changes only under its lock.
    #[inline]
    pub fn links(&self) -> u32 {
        self.links.load(Relaxed)
    }

    /// Returns the new count, or `None` if `change` refused.
    pub fn change_links(&self, change: impl Fn(u32) -> Option<u32>) -> Option<u32> {
        self.links.fetch_update(Relaxed, Relaxed, &change).ok().and_then(change)
    }
}
