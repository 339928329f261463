//! The system calls on files, paths and descriptors.
//!
//! Each handler has its call's name and one parameter for each register. It decodes, and
//! `bulkhead-vfs` acts. No lock is taken here.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod access;
mod attributes;
mod copy;
mod descriptors;
mod directories;
mod ends;
mod epoll;
mod fcntl;
mod handles;
mod inotify;
mod io;
mod ioctl;
mod locks;
mod mounts;
mod names;
mod open;
mod path;
mod poll;
mod relay;
mod select;
mod special;
mod splice;
mod stat;
mod statfs;
mod storage;
mod times;
mod xattr;

pub use access::*;
pub use attributes::*;
pub use bulkhead_vfs::{
    Access, AllocateMode, AtFlags, DirFd, Fd, Mode, OpenFlags, RenameFlags, TransferFlags, Whence,
    XattrFlags,
};
pub use copy::*;
pub use descriptors::*;
pub use directories::*;
pub use epoll::*;
pub use fcntl::*;
pub use handles::*;
pub use inotify::*;
pub use io::*;
pub use ioctl::*;
pub use locks::*;
pub use mounts::*;
pub use names::*;
pub use open::*;
pub use poll::*;
pub use select::*;
pub use special::*;
pub use splice::*;
pub use stat::*;
pub use statfs::*;
pub use storage::*;
pub use times::*;
pub use xattr::*;
