//! The image window: one sparse file that QEMU maps, with copies of images at fixed offsets.
//!
//! It is a cache of the stores, and is rebuilt whenever it is unusable and no node is attached.
//!
//! | File | Held by | Holds |
//! |---|---|---|
//! | `lock` | whoever reads or changes anything else, but not during a copy | |
//! | `node` | the attached node's daemon | the node's mark, if it needs one |
//! | `leases/DIGEST` | leases, shared; a copy in progress, exclusively | the last node's mark |
//!
//! The other two are only ever tried under `lock`, so nobody waits while holding it.
//!
//! A node that must not see an offset reused leaves its *mark* on each image that it leases. A
//! range is *pinned* while the node that marked it is attached, so a node that stops, or whose
//! daemon is killed, unpins everything without writing anything.

mod copy;
mod error;
mod lease;
mod place;
mod session;
mod space;
mod table;

use std::path::{Path, PathBuf};

pub use error::WindowError;
pub use lease::{Attachment, Lease, Reuse};
use session::Session;

use crate::{Digest, Progress, Store, StoredImage, disk};

/// Where an image lies in the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// A multiple of [`Window::ALIGNMENT`].
    pub offset: u64,
    /// A multiple of the page size.
    pub size: u64,
}

#[derive(Clone, Debug)]
pub struct Window {
    folder: PathBuf,
    stores: [Store; 3],
    size: u64,
}

impl Window {
    pub const DEFAULT_SIZE: u64 = 64 << 30;

    /// Lets a node map images with large pages.
    pub const ALIGNMENT: u64 = 2 << 20;

    /// Opens the window under `home`, whatever its size, or makes one of the default size.
    pub fn open(home: &Path) -> Result<Self, WindowError> {
        Self::open_with(home, None)
    }

    /// Also rebuilds a window of another size, unless a node is attached to it.
    pub fn open_sized(home: &Path, size: u64) -> Result<Self, WindowError> {
        if size == 0 || !size.is_multiple_of(Self::ALIGNMENT) {
            return Err(WindowError::BadSize(size));
        }
        Self::open_with(home, Some(size))
    }

    fn open_with(home: &Path, size: Option<u64>) -> Result<Self, WindowError> {
        let (folder, stores) =
            (home.join("window"), [Store::at, Store::of_code, Store::of_roots].map(|of| of(home)));
        let window = Self { folder, stores, size: size.unwrap_or(Self::DEFAULT_SIZE) };
        disk::create_folder(&window.leases_folder())?;
        let mut session = Session::begin(&window)?;
        if size.is_some_and(|size| size != session.table.size) && !session.node.is_attached() {
            session.rebuild()?;
        }
        let size = session.table.size;
        drop(session);
        Ok(Self { size, ..window })
    }

    /// The file for QEMU to map, read-only and shared.
    pub fn path(&self) -> PathBuf {
        self.folder.join("data")
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Copies an image in ahead of its first start, unless it is there already. Without a
    /// [`Lease`] it may be evicted at any time, so never give this placement to a node.
    pub fn place(
        &self,
        image: &StoredImage,
        progress: &mut dyn Progress,
    ) -> Result<Placement, WindowError> {
        Ok(self.hold(image, None, progress)?.0)
    }

    /// Gives back the disk space of images that have left the store and have no lease. The end of
    /// a removed image's last lease does so too.
    pub fn reclaim(&self) -> Result<(), WindowError> {
        let mut session = Session::begin(self)?;
        session.drop_dead_slots()?;
        session.punch_gaps()
    }

    fn is_stored(&self, contents: Digest) -> bool {
        self.stores.iter().any(|store| store.contents_path(contents).exists())
    }

    fn leases_folder(&self) -> PathBuf {
        self.folder.join("leases")
    }

    fn lease_path(&self, contents: Digest) -> PathBuf {
        self.leases_folder().join(contents.hex())
    }

    fn node_path(&self) -> PathBuf {
        self.folder.join("node")
    }
}
