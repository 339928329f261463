//! Names: directories, mounts, and the paths that lead through them.

mod anonymous;
mod confinement;
mod create;
mod dentry;
mod directory;
mod dismantling;
mod file_system;
mod initial;
mod location;
mod mount;
mod mount_point;
mod mounting;
mod open;
mod queues;
mod remove;
mod rename;
mod survey;
mod synthetic;
mod terminals;
mod tmpfs;
mod view;
mod walk;

use confinement::Confinement;
pub use create::NewNode;
pub(crate) use dentry::Dentry;
pub(crate) use directory::LockedDirectory;
pub use file_system::{Capacity, FileSystemStatus, ImageNumber};
pub use initial::{
    GENERATED_FILES, NetworkFiles, Setup, SharedFolder, SystemFiles, initial_view, served_view,
};
pub use location::Location;
pub use mount_point::names;
pub use survey::{Child, Scope};
pub(crate) use synthetic::child_number;
pub use synthetic::{Acceptor, Entry, Generator, Opener, Synthetic};
pub use terminals::TERMINAL_DRIVER;
pub use view::View;
