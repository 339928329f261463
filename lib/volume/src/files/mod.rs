//! Files and directories, made of the tree's items.

mod contents;
mod directories;
mod extents;
mod names;
mod orphans;
mod rename;
mod sizes;
mod xattrs;

pub use self::contents::Caching;
pub use self::directories::{DirectoryEntry, MAX_NAME};
pub use self::names::MAX_LINK_TEXT;
