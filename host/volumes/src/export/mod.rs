//! A volume as a tar.
//!
//! A file server is not trusted, so the volume may be forged. The walk visits each file once, and meets
//! no more data and names than the volume has room for. The [`Reader`] checks each name.

mod entry;
mod walk;

use std::cell::Cell;
use std::io::{self, BufWriter, Write};

use bulkhead_volume::Reader;

use self::walk::Walk;
use crate::file_disk::{FileDisk, explain};
use crate::{Error, Store};

enum Failure {
    Volume(bulkhead_volume::Error),
    Output(io::Error),
}

impl From<bulkhead_volume::Error> for Failure {
    fn from(error: bulkhead_volume::Error) -> Self {
        Self::Volume(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl Store {
    /// A tar has no way to hold a socket. After an error, the archive lacks its end.
    pub fn export(&self, name: &str, out: impl Write) -> Result<(), Error> {
        let (file, cause) = (self.share(name)?, Cell::new(None));
        let disk = FileDisk::new(&file, &cause).map_err(|why| Error::failed("open", name, why))?;
        let export = || {
            let mut out = BufWriter::with_capacity(64 << 10, out);
            Walk::new(Reader::open(disk)?, &mut out).run()?;
            bulkhead_pax::end_archive(&mut out)?;
            Ok(out.flush()?)
        };
        export().map_err(|failure| match failure {
            Failure::Volume(error) => Error::failed("export", name, explain(error, &cause)),
            Failure::Output(error) => Error::Output(error),
        })
    }
}
