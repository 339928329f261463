//! Archives and layers of a small tree, read back by this crate, by the host and by GNU tar.

mod changes;
mod copying;
mod costs;
mod tree;
