//! Open files, and what each kind of file does when it is read, written or polled.

mod alerts;
mod buffer;
mod device;
mod directory;
mod event_counter;
mod observers;
mod operations;
mod pipe;
mod regular;
mod settings;
mod text;
mod transfer;

use alloc::sync::Arc;
use core::any::Any;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use bulkhead_base::{Errno, Mutex, Result};

pub use self::alerts::{Alert, Courier, Recipient};
pub(crate) use self::alerts::{Alerts, Reason};
pub(crate) use self::buffer::Stored;
pub use self::buffer::{MAX_TRANSFER, Sink, Source};
pub(crate) use self::device::DEVICES;
pub use self::event_counter::EventCounter;
use self::observers::Observers;
pub use self::operations::{Backing, DirectoryEntry, Events, FileOperations, Request, Seeking};
pub(crate) use self::pipe::Pipe;
pub use self::pipe::{PipeEnd, Splice};
pub(crate) use self::text::Setting;
pub use self::transfer::Whence;
use crate::node::{Body, Node, Use};
use crate::served::{self, Handle};
use crate::{
    Access, Caller, Changes, FileType, Location, OpenFlags, Status, TERMINAL_DRIVER, locks,
};

/// What POSIX calls an open file description. `dup` and `fork` share one.
pub struct OpenFile {
    location: Location,
    operations: Operations,
    access: Access,
    seeking: Seeking,
    pub(crate) counted_as: Use,
    flags: AtomicU32,
    position: AtomicU64,
    /// Held by a call from when it reads the position until it has moved it.
    moving: Mutex<()>,
    pub(crate) observers: Mutex<Observers>,
}

/// Most files keep no state of their own, and opening them need not allocate for it.
enum Operations {
    Stateless(&'static dyn FileOperations),
    Stateful(Arc<dyn FileOperations>),
}

impl Operations {
    #[inline]
    fn get(&self) -> &dyn FileOperations {
        match self {
            Self::Stateless(operations) => *operations,
            Self::Stateful(operations) => &**operations,
        }
    }
}

struct PathOnly;

impl FileOperations for PathOnly {}

impl OpenFile {
    /// Checks no permission. Opening a FIFO may sleep.
    #[inline]
    pub(crate) fn open(caller: &Caller, location: Location, flags: OpenFlags) -> Result<Arc<Self>> {
        use Operations::{Stateful, Stateless};
        let node = location.node();
        let operations = match &node.body {
            _ if flags.contains(OpenFlags::PATH) => Stateless(&PathOnly),
            Body::Regular(_) | Body::Served => {
                return Self::open_regular(caller, location, flags, Use::of(flags));
            }
            Body::Directory(_) if node.served().is_some() => {
                Stateful(Arc::new(Handle::open(&location.dentry.node, flags)?))
            }
            Body::Directory(_) => Stateless(&directory::Stored),
            Body::Device(_) if node.file_type() != Some(FileType::CharacterDevice) => {
                return Err(Errno::ENXIO);
            }
            Body::Device(served::DEVICE) => Stateful(Arc::new(served::Device::default())),
            &Body::Device(device) => match (device::driver(device), TERMINAL_DRIVER.get()) {
                (Some(driver), _) => Stateless(driver),
                (None, Some(open)) => {
                    return open(caller, location, device, flags).map(Self::opened);
                }
                (None, None) => return Err(Errno::ENXIO),
            },
            Body::Fifo(pipe) => {
                Stateful(Arc::new(pipe.open(caller, flags, location.is_anonymous())?))
            }
            Body::Stream(operations) => Stateful(operations.clone()),
            Body::Synthetic(_) => Stateful(Arc::new(directory::Computed::default())),
            Body::Text(_) => Stateful(Arc::new(text::Text::default())),
            Body::Special(open) => Stateful(open(caller, flags)?),
            Body::Inert | Body::Symlink(_) | Body::Magic { .. } => return Err(Errno::ENXIO),
        };
        Ok(Self::new(location, flags, operations, Use::Uncounted).opened())
    }

    /// May sleep, while another's lease is broken.
    #[inline]
    pub(crate) fn open_regular(
        caller: &Caller,
        location: Location,
        flags: OpenFlags,
        kind: Use,
    ) -> Result<Arc<Self>> {
        if matches!(location.node().body, Body::Served) {
            let handle = Handle::open(&location.dentry.node, flags)?;
            return Self::open_served(caller, location, flags, kind, handle);
        }
        location.node().begin_use(caller, kind, !flags.contains(OpenFlags::NONBLOCK))?;
        Ok(Self::new(location, flags, Operations::Stateless(&regular::Regular), kind).opened())
    }

    #[inline(never)]
    pub(crate) fn open_served(
        caller: &Caller,
        location: Location,
        flags: OpenFlags,
        kind: Use,
        handle: Handle,
    ) -> Result<Arc<Self>> {
        location.node().begin_use(caller, kind, false)?;
        Ok(Self::new(location, flags, Operations::Stateful(Arc::new(handle)), kind).opened())
    }

    #[inline]
    fn opened(self: Arc<Self>) -> Arc<Self> {
        self.report(Changes::OPEN);
        self
    }

    pub fn with_operations(
        location: Location,
        flags: OpenFlags,
        operations: Arc<dyn FileOperations>,
    ) -> Arc<Self> {
        Self::new(location, flags, Operations::Stateful(operations), Use::Uncounted)
    }

    #[inline]
    fn new(
        location: Location,
        flags: OpenFlags,
        operations: Operations,
        counted_as: Use,
    ) -> Arc<Self> {
        let spent = OpenFlags::CREAT | OpenFlags::EXCL | OpenFlags::NOCTTY | OpenFlags::TRUNC;
        Arc::new(Self {
            location,
            access: flags.access(),
            seeking: operations.get().seeking(),
            operations,
            counted_as,
            flags: AtomicU32::new((flags - spent - OpenFlags::CLOEXEC).bits()),
            position: AtomicU64::new(0),
            moving: Mutex::new(()),
            observers: Mutex::default(),
        })
    }

    #[inline]
    pub fn location(&self) -> &Location {
        &self.location
    }

    #[inline]
    pub fn status(&self) -> Status {
        self.location.status()
    }

    #[inline]
    pub(crate) fn node(&self) -> &Node {
        self.location.node()
    }

    #[inline]
    pub fn operations(&self) -> &dyn FileOperations {
        self.operations.get()
    }

    /// For calls that work on one kind of file only.
    pub fn operations_as<T: FileOperations>(&self) -> Option<&T> {
        (self.operations() as &dyn Any).downcast_ref()
    }

    #[inline]
    pub fn is_readable(&self) -> bool {
        self.access.contains(Access::READ)
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.access.contains(Access::WRITE)
    }

    #[inline]
    pub fn is_path_only(&self) -> bool {
        self.flags().contains(OpenFlags::PATH)
    }

    /// The access mode and the status flags.
    #[inline]
    pub fn flags(&self) -> OpenFlags {
        OpenFlags::from_bits_retain(self.flags.load(Relaxed))
    }

    /// What a mapping of the file shows. One that is shared, and is or may become writable, needs a
    /// file that is open for writing. A mapping must keep its `Pages` for as long as it lasts.
    pub fn backing(&self, shared_and_writable: bool) -> Result<Backing> {
        if !self.is_readable() || shared_and_writable && !self.is_writable() {
            return Err(Errno::EACCES);
        }
        self.note_access();
        self.operations().backing(self, shared_and_writable)
    }

    #[inline]
    fn note_access(&self) {
        if !self.flags().contains(OpenFlags::NOATIME) {
            self.location.note_access();
        }
    }
}

impl Drop for OpenFile {
    #[inline]
    fn drop(&mut self) {
        if self.node().uses.end(self.counted_as) {
            self.end_lease();
        }
        self.report(if self.is_writable() { Changes::CLOSE_WRITE } else { Changes::CLOSE_NOWRITE });
        locks::file_closed(self);
        if !self.observers.get_mut().is_empty() {
            self.dismiss_observers();
        }
    }
}
