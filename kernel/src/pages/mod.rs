//! Physical memory, and the owning types that are built on it. This and `arch` are the only places
//! with unsafe code.
//!
//! Everything here is allocated from a Budget, and a page is the unit of charge. Small objects share
//! pages only with others of the same Budget, so a Budget whose objects are gone is at exactly zero.

mod counted;
mod frame;
pub mod free;
mod heap;
mod leaf;
mod page;
mod page_tree;
pub mod reaper;
mod sweep;
mod table;

pub use counted::{Object, Ref, Weak};
pub use frame::{Frame, Physical};
pub use heap::{Heap, Owned};
pub use leaf::Leaf;
pub use page::{Access, Page};
pub use page_tree::PageTree;
