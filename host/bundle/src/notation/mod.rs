//! How values are written, both in a bundle and in the flags of `bulkhead run`.

pub mod capabilities;
pub mod limits;
pub mod size;
pub mod tmpfs;
