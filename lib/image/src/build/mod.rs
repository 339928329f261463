//! Writing images.
//!
//! A [`Tree`] holds everything but file contents, and yields a [`Layout`] that says where those go,
//! so an image can be far larger than memory. [`Builder`] wraps both for small images in memory.

mod layout;
mod memory;
mod tree;

pub use layout::{Extent, Layout};
pub use memory::Builder;
pub use tree::{Attributes, Body, NodeId, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    #[error("a name must have 1 to 255 bytes, hold no slash or NUL, and be neither `.` nor `..`")]
    BadName,
    #[error("its parent is not a directory")]
    NotADirectory,
    #[error("a directory cannot have a hard link")]
    DirectoryLinkedTwice,
    #[error("the target of its hard link does not exist")]
    NoSuchTarget,
    #[error("an extended attribute needs a name of 1 to 255 bytes and a value of at most 64 KiB")]
    BadXattr,
    #[error("the image is too large for its format")]
    TooLarge,
}
