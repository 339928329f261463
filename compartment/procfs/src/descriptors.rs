//! `/proc/PID/fd` and `fdinfo`.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_process::{Process, table};
use bulkhead_vfs::{Caller, Entry, Fd, FileType, OpenFile, OpenFlags, Synthetic};

use crate::directory::{self, Listing};
use crate::process::Subject;
use crate::text::Text;

/// Has an entry for each descriptor: a link to its file, or else a text about it.
pub struct OpenFiles {
    pub subject: Subject,
    pub has_links: bool,
}

/// Also says whether the descriptor is closed by `execve`.
fn find(subject: &Subject, caller: &Caller, fd: Fd) -> Result<(Arc<OpenFile>, bool)> {
    let descriptors = subject.inspect(caller)?.descriptors;
    let file = descriptors.get_any(fd).map_err(|_| Errno::ENOENT)?;
    Ok((file, descriptors.is_close_on_exec(fd) == Ok(true)))
}

// GAP: nothing is said of locks, nor of the state of an eventfd, a timerfd, an epoll and their kin.
fn describe(subject: &Subject, caller: &Caller, fd: Fd) -> Result<Vec<u8>> {
    let ((file, closes), mut text) = (find(subject, caller, fd)?, Text::default());
    let mut flags = file.flags();
    flags.set(OpenFlags::CLOEXEC, closes);
    writeln!(text, "pos:\t{}\nflags:\t0{:o}", file.position(), flags.bits())?;
    writeln!(text, "mnt_id:\t{}\nino:\t{}", file.location().mount_id(), file.status().number)?;
    if let Ok(process) = Process::behind(&file) {
        let id = table::lock().leader_of(&process).map_or(-1, |_| process.id as i32);
        writeln!(text, "Pid:\t{id}\nNSpid:\t{id}")?;
    }
    Ok(text.0)
}

impl Synthetic for OpenFiles {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        let (fd, subject) = (Fd(directory::parse_number(name)? as i32), self.subject.clone());
        let (file, _) = find(&subject, caller, fd)?;
        if self.has_links {
            // The link's mode is how `lsof` learns what the file is open for.
            let bits = |is_allowed, bits| if is_allowed { bits } else { 0 };
            let permissions = bits(file.is_readable(), 0o500) | bits(file.is_writable(), 0o300);
            let target = file.location().clone();
            return Ok(Entry::Magic { text: target.path(&caller.view)?, target, permissions });
        }
        Ok(Entry::text(move |caller| describe(&subject, caller, fd)))
    }

    fn list(&self, caller: &Caller) -> Listing {
        let numbers = self.subject.inspect(caller).and_then(|theirs| theirs.descriptors.numbers());
        let file_type = if self.has_links { FileType::Symlink } else { FileType::Regular };
        directory::numbered(numbers.unwrap_or_default().iter().map(|fd| fd.0 as u32), file_type)
    }

    fn owner(&self) -> (u32, u32) {
        self.subject.owner()
    }
}
