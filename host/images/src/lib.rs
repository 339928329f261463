//! Images on the host: the [`Store`] that keeps them, and the [`Window`] that shows them to a node.
//!
//! Archives are untrusted. They are flattened in memory and in nameless files, so no path from an
//! archive ever reaches the host's file system. Every call blocks, and any number of processes and
//! threads may use one home folder at once.
//!
//! ```no_run
//! use std::path::Path;
//! use bulkhead_images::{Reuse, Source, Store, Window};
//!
//! let home = Path::new("home");
//! let (store, window) = (Store::open(home)?, Window::open(home)?);
//!
//! // A command imports an image, and places it so that its first start need not.
//! let image = store.import(Source::Path(Path::new("rootfs")), &"debian:12".parse()?, &mut ())?;
//! window.place(&image, &mut ())?;
//!
//! // The daemon attaches for as long as QEMU runs, and leases for as long as a compartment does.
//! let node = window.attach(Reuse::AfterNodeStops)?;
//! let image = store.resolve("debian:12")?;
//! let user = image.user(&image.config().user)?;
//! let lease = node.lease(&image, &mut ())?;
//! println!("{:?} runs as {}", lease.placement(), user.uid);
//!
//! store.remove("debian:12", false)?;
//! window.reclaim()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

mod archive;
mod commit;
mod config;
mod digest;
mod disk;
mod error;
mod flatten;
mod import;
pub mod limits;
mod load;
mod path;
mod progress;
mod reference;
mod remote_name;
mod save;
mod store;
mod user;
mod window;

pub use archive::{Ending, Entry as TarEntry, Kind as TarKind, Role as TarRole, TarReader};
pub use archive::{OPAQUE, WHITEOUT};
pub use config::Config;
pub use digest::Digest;
pub use disk::DiskError;
pub use error::{ArchiveError, EntryError, Error, Quoted, ZipError};
pub use load::{Download, Origin, Pulled};
pub use progress::{Progress, Stage};
pub use reference::{Reference, ReferenceError};
pub use remote_name::RemoteName;
pub use save::Selection;
pub use store::{Claim, CodeInput, Removal, Source, Store, StoredImage, Summary};
pub use user::{User, UserError, resolve_user};
pub use window::{Attachment, Lease, Placement, Reuse, Window, WindowError};
