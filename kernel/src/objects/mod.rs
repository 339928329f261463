//! The kernel's objects, one to a file, and the long operations that span several.

mod body;
mod budget;
mod capability;
mod cloning;
mod domain;
mod endpoint;
mod eviction;
mod fault;
mod handles;
mod interrupt;
mod load;
mod mappings;
mod memory;
mod port;
mod space;
mod survey;
mod thread;
mod waiters;

pub use body::{Body, Chance, Job, Queue};
pub use budget::Budget;
pub use capability::{Capability, Kind, Node};
pub use cloning::{Cloning, Copying};
pub use domain::Domain;
pub use endpoint::{Endpoint, Gate, Inbox, Parcel};
pub use eviction::{Eviction, Purpose};
pub use interrupt::Interrupt;
pub use mappings::{Mapping, Source};
pub use memory::{Intent, Memory};
pub use port::{Port, Signal};
pub use space::Space;
pub use thread::Thread;
pub use waiters::{Slot, Waiters};
