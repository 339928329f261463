//! The personality's file systems, open files, pipes and locks.
//!
//! A *node* is a file, and a *dentry* is one name of it. A [`Location`] is a dentry as seen through a
//! mount, and an [`OpenFile`] is a location with a position and [`FileOperations`]. What takes a path
//! is a method of the [`Caller`], and what acts on the file that it names is one of `Location`.
//!
//! # Lock order
//! 1. an open file's position, or else its observers and then epolls, from the outermost in;
//! 2. the text or listing that an open synthetic file keeps;
//! 3. any lock taken by a [`Synthetic`] or an [`Owner`];
//! 4. a file system's rename lock;
//! 5. directories: an ancestor before its descendant, and unrelated ones only under the rename lock;
//!    then a served file's place for its mirror, a handle's, and the mirror;
//! 6. one of: a connection's names or nodes, a descriptor table, a view, the mount table, a dentry's place, the image's hard links,
//!    a node's attributes, a file's contents, a pipe, an event counter, the table of file locks
//!    or of leases;
//! 7. a service, the disk, the spare pipe buffers, or else the table of marks and then an inotify instance;
//! 8. a wait queue, and then the ready list or the queue of an epoll that watches it;
//! 9. the recipient of an open file's signals, and then any lock taken by a [`Courier`].
//!
//! None is held while sleeping on a wait queue, though those up to 5 are while a server answers. Program memory is copied under some of them, so a
//! fault in such a copy must not call into this crate.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod arguments;
mod bytes;
mod caller;
mod descriptors;
mod epoll;
mod file;
mod locks;
mod node;
mod notify;
mod poll;
mod served;
mod spill;
mod tree;

pub use arguments::{
    Access, AllocateMode, AtFlags, DirFd, Fd, Mode, MountFlags, OpenFlags, RenameFlags,
    ResolveFlags, Seals, TransferFlags, XattrFlags,
};
pub use bulkhead_image::{Device, FileType, Timestamp};
pub use caller::{Caller, Owner};
pub use descriptors::Descriptors;
pub use epoll::{Epoll, Interest};
pub use file::{
    Alert, Backing, Courier, DirectoryEntry, EventCounter, Events, FileOperations, MAX_TRANSFER,
    OpenFile, PipeEnd, Recipient, Request, Seeking, Sink, Source, Splice, Whence,
};
pub use locks::{LEASE_BREAK_SECONDS, LockKind, RecordLock, RecordOwner, visit_locks};
pub use node::{NewTime, Status};
pub use notify::{Changes, Inotify};
pub use poll::{Watch, wait_for_events};
pub use served::{Asker, CURRENT_ASKER, Message, Service, Terms, accept, accept_from, as_memory};
pub use spill::{OVERFLOW, Overflow, spill_for_program, spill_if_short};
pub use tree::{
    Acceptor, Capacity, Child, Entry, FileSystemStatus, GENERATED_FILES, Generator, ImageNumber,
    Location, NetworkFiles, NewNode, Opener, Scope, Setup, SharedFolder, Synthetic, SystemFiles,
    TERMINAL_DRIVER, View, initial_view, names, served_view,
};
