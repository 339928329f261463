//! `/proc/PID/fd`.

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, Entry, Fd, FileType, Synthetic};

use crate::directory::{self, Listing};
use crate::process::{Subject, link};

pub struct OpenFiles(pub Subject);

impl Synthetic for OpenFiles {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        let file =
            self.0.inspect(caller)?.descriptors.get_any(Fd(directory::parse_number(name)? as i32));
        link(caller, file.map_err(|_| Errno::ENOENT)?.location().clone())
    }

    fn list(&self, caller: &Caller) -> Listing {
        let numbers = self.0.inspect(caller).and_then(|resources| resources.descriptors.numbers());
        directory::numbered(
            numbers.unwrap_or_default().iter().map(|fd| fd.0 as u32),
            FileType::Symlink,
        )
    }

    fn owner(&self) -> (u32, u32) {
        self.0.owner()
    }
}
