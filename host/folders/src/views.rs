//! Keeps each view that differs from the truth: in an xattr, or where there can be none, in memory.

use std::collections::HashMap;
use std::fs::File;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{self, FileType, XattrFlags};
use rustix::io::{Errno, Result};

use crate::host::{self, Identity, Status, Time};
use crate::nodes::Node;
use crate::view::{Record, View};

const XATTR: &str = "user.bulkhead.view";
const MOST_IN_MEMORY: usize = 200_000;
/// Times are coarse, so one that is more recent than this may not move at the next change.
const SETTLING_SECONDS: i64 = 3;

pub struct Views {
    /// Each with its file's time of birth.
    in_memory: HashMap<Identity, (Time, Record)>,
    user: u32,
}

impl Views {
    pub fn new() -> Self {
        Self { in_memory: HashMap::new(), user: rustix::process::geteuid().as_raw() }
    }

    pub fn get(&self, node: &mut Node, file: &File, status: &Status) -> View {
        let record = match (self.in_memory.get(&status.identity), node.record) {
            (Some(&(born, record)), _) if born == status.born => Some(record),
            (_, Some((changed, record))) if changed == status.changed => record,
            _ => {
                let record = read(file, status);
                node.record = has_settled(status.changed).then_some((status.changed, record));
                record
            }
        };
        View::new(status, record)
    }

    pub fn may_change(&self, status: &Status) -> bool {
        self.user == 0 || self.user == status.uid
    }

    /// The bits that the daemon needs on a file, to do for the compartment's root what root can.
    pub fn needed_permissions(&self, status: &Status) -> u32 {
        match status.kind {
            _ if self.user == 0 || self.user != status.uid => 0,
            FileType::Directory => 0o700,
            FileType::RegularFile => 0o600,
            _ => 0,
        }
    }

    /// Makes real what is safe to, and stores the rest. The file is not a special one.
    pub fn set(&mut self, file: &File, before: &Status, view: View) -> Result<()> {
        // A directory keeps the setgid and sticky bits that the host gave it.
        let lasting = if before.kind == FileType::Directory { before.permissions } else { 0 };
        let real = (view.permissions & (0o777 | lasting)) | self.needed_permissions(before);
        if before.kind == FileType::Symlink || real == before.permissions {
            return self.store(file, before, view);
        }
        match host::set_permissions(file, real) {
            // Some file systems have no modes.
            Err(Errno::PERM | Errno::OPNOTSUPP)
                if before.uid == self.user && !before.is_set_id() => {}
            result => result?,
        }
        self.store(file, &Status::of(file)?, view).inspect_err(|_| {
            let _ = host::set_permissions(file, before.permissions & (0o777 | lasting));
        })
    }

    fn store(&mut self, file: &File, status: &Status, view: View) -> Result<()> {
        let is_true = view == View::truth(status);
        let record = Record { view, host_permissions: status.permissions };
        let path = host::path_to(file);
        let stored = match status.kind {
            FileType::Symlink => Err(Errno::OPNOTSUPP),
            _ if is_true && read(file, status).is_none() => Ok(()),
            _ if is_true => fs::removexattr(path, XATTR),
            _ => fs::setxattr(path, XATTR, record.encode().as_bytes(), XattrFlags::empty()),
        };
        match stored {
            Err(Errno::OPNOTSUPP) if !is_true => self.remember(status, record),
            Ok(()) | Err(Errno::OPNOTSUPP | Errno::NODATA) => {
                self.discard(status.identity);
                Ok(())
            }
            Err(Errno::ACCESS) => Err(Errno::PERM),
            Err(error) => Err(error),
        }
    }

    fn remember(&mut self, status: &Status, record: Record) -> Result<()> {
        if self.in_memory.len() >= MOST_IN_MEMORY && !self.in_memory.contains_key(&status.identity)
        {
            return Err(Errno::NOSPC);
        }
        self.in_memory.insert(status.identity, (status.born, record));
        Ok(())
    }

    pub fn discard(&mut self, identity: Identity) {
        self.in_memory.remove(&identity);
    }
}

fn read(file: &File, status: &Status) -> Option<Record> {
    if !status.is_file_or_directory() {
        return None;
    }
    let mut value = [0; Record::ROOM];
    let length = fs::getxattr(host::path_to(file), XATTR, &mut value[..]).ok()?;
    Record::decode(value.get(..length)?)
}

fn has_settled((seconds, _): Time) -> bool {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    seconds <= now.as_secs() as i64 - SETTLING_SECONDS
}
