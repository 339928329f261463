//! The host's end of a node's network: NAT, published ports, the resolver, taps and namespaces.
//!
//! Tenants' packets are parsed in a confined process, whose entry is [`serve`]. The daemon makes a
//! [`Link`], gives one end to QEMU, and tells the process what to do through an [`Uplink`].

mod handle;
mod host_names;
mod link;
mod namespace;
mod orders;
mod process;
mod published;
mod tap;

pub use handle::{Done, Failed, Uplink};
pub use host_names::HostNames;
pub use link::Link;
pub use namespace::{Namespace, NamespaceError, Shape, Splice, Takeover, Trap, dialled_port};
pub use orders::{AllowedName, Hop, Mac, Member, Network, Route, Station, Subnet, Tap, Wiring};
pub use process::serve;
pub use published::{Protocol, Published};
pub use tap::{TapError, TapFacts, describe_tap, open_tap};
