//! `/proc/PID/ns`. A compartment has one namespace of each kind, so all its processes' links agree.
// GAP: the files that they lead to can be examined, and not opened.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_vfs::{
    Caller, Entry, FileOperations, FileType, Location, OpenFile, OpenFlags, Synthetic,
};

use crate::directory::Listing;
use crate::process::Subject;
use crate::text::Text;

const KINDS: [&str; 8] = ["cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"];

static FILES: Mutex<[Option<Location>; KINDS.len()]> = Mutex::new([const { None }; _]);

struct Namespace;

impl FileOperations for Namespace {}

pub struct Namespaces(pub Subject);

impl Synthetic for Namespaces {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        let index = KINDS.iter().position(|kind| kind.as_bytes() == name).ok_or(Errno::ENOENT)?;
        self.0.inspect(caller)?;
        let open = || OpenFile::anonymous(KINDS[index], Arc::new(Namespace), OpenFlags::RDONLY);
        let target = FILES.lock()[index].get_or_insert_with(|| open().location().clone()).clone();
        let text = Text::of(format_args!("{}:[{}]", KINDS[index], target.status().number))?;
        Ok(Entry::Magic { text, target, permissions: 0o777 })
    }

    fn list(&self, _: &Caller) -> Listing {
        KINDS.iter().map(|kind| (kind.as_bytes().to_vec(), FileType::Symlink)).collect()
    }

    fn owner(&self) -> (u32, u32) {
        self.0.owner()
    }
}
