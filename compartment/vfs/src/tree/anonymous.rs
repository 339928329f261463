//! Open files that no path leads to.

use alloc::sync::Arc;

use bulkhead_base::{Credentials, Mutex, Result};
use linux_raw_sys::general::{S_IFIFO, S_IFREG, S_IFSOCK};

use super::file_system::{FileSystem, Kind};
use super::mount::Mount;
use super::{Dentry, Location};
use crate::bytes::Bytes;
use crate::file::{EventCounter, Pipe};
use crate::node::{Body, Contents, Ownership, Use};
use crate::{Caller, FileOperations, MountFlags, OpenFile, OpenFlags};

fn anonymous(name: Bytes, mode: u32, owner: Ownership, body: Body) -> Location {
    static MOUNT: Mutex<Option<Arc<Mount>>> = Mutex::new(None);
    let new_mount = || {
        let file_system = FileSystem::new(Kind::Anonymous);
        let root = file_system.new_node(0, Ownership::ROOT, Body::Inert);
        Mount::new(file_system, root, None, MountFlags::empty())
    };
    let mount = MOUNT.lock().get_or_insert_with(new_mount).clone();
    let dentry = Dentry::new(None, name, mount.file_system.new_node(mode, owner, body));
    Location { mount, dentry }
}

impl OpenFile {
    /// Looks like a pipe, and any user can open it again through `/proc`. All such files share the
    /// operations, which are dropped with the last of them.
    pub fn stream(operations: Arc<dyn FileOperations>, flags: OpenFlags) -> Arc<Self> {
        let body = Body::Stream(operations.clone());
        let location = anonymous(Bytes::EMPTY, S_IFIFO | 0o666, Ownership::ROOT, body);
        Self::with_operations(location, flags, operations)
    }

    /// A file of no type, which cannot be opened again. `/proc` shows it as `name`.
    pub fn anonymous(
        name: &'static str,
        operations: Arc<dyn FileOperations>,
        flags: OpenFlags,
    ) -> Arc<Self> {
        let name = Bytes::Static(name.as_bytes());
        Self::with_operations(
            anonymous(name, 0o600, Ownership::ROOT, Body::Inert),
            flags,
            operations,
        )
    }

    pub fn socket(
        creator: &Credentials,
        operations: Arc<dyn FileOperations>,
        flags: OpenFlags,
    ) -> Arc<Self> {
        let owner = Ownership::of(creator);
        let location = anonymous(Bytes::EMPTY, S_IFSOCK | 0o777, owner, Body::Inert);
        Self::with_operations(location, flags | OpenFlags::RDWR, operations)
    }

    /// The end for reading, and the end for writing.
    pub fn pipe(creator: &Credentials, flags: OpenFlags) -> [Arc<Self>; 2] {
        let pipe = Arc::<Pipe>::default();
        let body = Body::Fifo(pipe.clone());
        let location = anonymous(Bytes::EMPTY, S_IFIFO | 0o600, Ownership::of(creator), body);
        [flags - OpenFlags::DIRECT, flags | OpenFlags::WRONLY].map(|flags| {
            let end = Arc::new(pipe.attach(flags.access(), true));
            Self::with_operations(location.clone(), flags, end)
        })
    }

    pub fn event_counter(count: u64, is_semaphore: bool, flags: OpenFlags) -> Arc<Self> {
        let counter = Arc::new(EventCounter::new(count, is_semaphore));
        Self::anonymous("anon_inode:[eventfd]", counter, flags | OpenFlags::RDWR)
    }

    /// See memfd_create(2).
    pub fn in_memory(caller: &Caller, name: &[u8], is_sealable: bool) -> Result<Arc<Self>> {
        let contents = if is_sealable { Contents::sealable() } else { Contents::empty() };
        let name = Bytes::copy(&[b"/memfd:", name].concat());
        let owner = Ownership::of(&caller.credentials);
        let location = anonymous(name, S_IFREG | 0o777, owner, Body::Regular(contents));
        location.node().change_links(|_| Some(0));
        location.dentry.mark_removed();
        // As on Linux this first writer does not count, so that the file can be run.
        Self::open_regular(caller, location, OpenFlags::RDWR | OpenFlags::LARGEFILE, Use::Uncounted)
    }
}

impl Location {
    pub fn is_anonymous(&self) -> bool {
        matches!(self.mount.file_system.kind, Kind::Anonymous)
    }
}
