//! What the host keeps about compartments, functions, budgets and networks.
//! `docs/state.md` gives the formats.
//!
//! One process at a time holds the [`Lock`], and only it uses [`Records`]: the daemon for as long as
//! it lives, and otherwise a command for a moment. So a stored record that says "running", and that
//! the holder is not running itself, was lost with its node.

mod answer;
mod budgets;
mod disk;
mod environment;
mod exit;
pub mod function;
mod launch;
pub mod log;
mod mount;
mod names;
pub mod network;
mod overlay;
mod pod;
mod record;
mod records;
mod snapshot;
mod spec;

pub use budgets::Budget;
pub use disk::Lock;
pub(crate) use disk::{install, write_json};
pub use environment::Environment;
pub use exit::Exit;
pub(crate) use launch::{Supplies, random};
pub use mount::{Mount, Source, Spill};
pub use names::{Id, check_name};
pub use overlay::Overlay;
pub use pod::Pod;
pub use record::{Record, State, Status, Usage, now};
pub(crate) use records::NO_SUCH_COMPARTMENT;
pub use records::{Folder, Records};
pub use snapshot::Snapshot;
pub use spec::{Limits, Process, Restart, Spec, Text, Tmpfs};
