//! Reading tar archives as streams.
//!
//! The `tar` crate supplies the headers' layouts but not the reader: its own buffers long names and
//! PAX headers without bound, and does not expand PAX sparse files.

mod compression;
mod header;
mod metered;
mod pax;
mod reader;
mod sparse;
mod zstd;

pub use bulkhead_image::layer::{OPAQUE, Role, WHITEOUT};
pub(crate) use compression::{Compression, decompress};
pub use header::{Entry, Kind};
pub(crate) use metered::{Hashed, Metered};
pub use reader::{Ending, TarReader};

use crate::{ArchiveError, Error, Quoted};

pub(crate) const BLOCK: u64 = 512;

pub(crate) trait Reading<T> {
    /// Says which archive an error is about.
    fn reading(self, archive: &Quoted) -> Result<T, Error>;
}

impl<T, E: Into<ArchiveError>> Reading<T> for Result<T, E> {
    fn reading(self, archive: &Quoted) -> Result<T, Error> {
        self.map_err(|cause| Error::Archive { archive: archive.clone(), cause: cause.into() })
    }
}
