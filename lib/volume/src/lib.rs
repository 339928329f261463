//! A volume's crash-safe file system, and its server. docs/volume-format.md has the format.
//!
//! All metadata is in one copy-on-write tree, beside a map of the blocks in use. Changes gather in
//! memory. A commit writes them where the last commit has nothing, and then turns the superblock to
//! them. The contents of files are overwritten in place.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod cache;
mod device;
mod error;
mod files;
mod items;
mod reader;
mod server;
mod space;
mod superblock;
#[cfg(test)]
mod tests;
mod tree;
mod volume;

pub use self::error::{DeskFailed, Error};
pub use self::files::DirectoryEntry;
pub use self::reader::Reader;
pub use self::server::{Desk, Served, Server};
pub use self::superblock::{MAX_SIZE, MIN_SIZE, VERSION};
pub use self::volume::format;
