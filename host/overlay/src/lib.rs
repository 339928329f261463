//! A container's root that is an overlay mount. `docs/roots.md` has what users see.
//!
//! [`Layers`] says what it is made of. The lower layers become an image. [`Upper`] turns what the
//! upper one holds into a tar for the compartment to start from, and later writes the compartment's
//! changes back. Every call blocks.

#![forbid(unsafe_code)]

mod layers;
mod mountinfo;
mod pack;
mod root;
mod upper;
mod write_back;
mod xattrs;

pub use layers::Layers;
pub use upper::Upper;
pub use write_back::Incomplete;
