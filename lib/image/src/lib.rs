//! The image format: one immutable file tree, laid out to be mapped and read in place.
//!
//! ```text
//! header | inode table | directories, link targets, attributes | file | file | ...
//! <----------------------- metadata ------------------------->   each on a page boundary
//! ```
//!
//! Nothing is validated ahead of use, so opening costs the same for every image. Instead each
//! accessor checks its own bounds: a corrupt image gives `None` or wrong answers, and never a panic.
//! Its directories may also form a cycle, so whoever walks them must bound the walk.
//!
//! The `alloc` feature adds the `build` module, which writes images.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

#[cfg(feature = "alloc")]
pub mod build;
mod directory;
mod format;
mod image;
mod inode;
pub mod layer;
mod name;
mod types;
mod xattr;

pub use directory::{Directory, Entry};
pub use format::{MAX_NAME, MAX_XATTR_VALUE, PAGE_SIZE, VERSION};
pub use image::{Image, OpenError};
pub use inode::Inode;
pub use types::{Device, FileType, InodeNumber, Timestamp};
pub use xattr::{Xattr, Xattrs};
