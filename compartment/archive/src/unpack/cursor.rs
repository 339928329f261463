//! The way from the top to the directory that is being filled, which is the working directory.
//!
//! A directory gets its time when the cursor leaves it, since each new name in it would undo that.

use alloc::vec::Vec;

use bulkhead_base::Errno;
use bulkhead_vfs::{AtFlags, Caller, DirFd, Location, Mode, NewNode, NewTime, Timestamp};

use crate::error::{Fault, Result};
use crate::format::{append, push};

pub struct Cursor<'a> {
    caller: &'a Caller,
    top: Level,
    levels: Vec<Level>,
    /// A slash follows each name.
    path: Vec<u8>,
}

struct Level {
    directory: Location,
    path_length: usize,
    modified: Option<Timestamp>,
}

/// The names along a path, with a slash between them. A leading slash means the archive's top.
pub fn clean(path: &[u8]) -> Result<Vec<u8>> {
    let mut cleaned = Vec::new();
    for name in path.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => return Err(Fault::bad_archive("a path in the archive has `..` in it")),
            _ if name.contains(&0) => return Err(Fault::bad_archive("a name has a NUL in it")),
            _ => append(&mut cleaned, name).and_then(|()| append(&mut cleaned, b"/"))?,
        }
    }
    cleaned.pop();
    Ok(cleaned)
}

impl<'a> Cursor<'a> {
    pub fn new(caller: &'a Caller) -> Self {
        let directory = caller.view.working_directory();
        let top = Level { directory, path_length: 0, modified: None };
        Self { caller, top, levels: Vec::new(), path: Vec::new() }
    }

    /// Goes to the directory that holds a clean path's last name, and returns that name. Directories
    /// that are missing on the way are made.
    pub fn approach<'p>(&mut self, path: &'p [u8]) -> Result<&'p [u8]> {
        while !path.starts_with(&self.path) {
            self.leave()?;
        }
        self.caller
            .set_working_directory(self.levels.last().unwrap_or(&self.top).directory.clone())?;
        let mut names = path[self.path.len()..].split(|&byte| byte == b'/');
        let last = names.next_back().unwrap_or_default();
        for name in names {
            match self.caller.create(DirFd::CWD, name, NewNode::Directory, Mode(0o755)) {
                Ok(()) | Err(Errno::EEXIST) => self.enter(name, None)?,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(last)
    }

    /// Goes on to a directory in the current one.
    pub fn enter(&mut self, name: &[u8], modified: Option<Timestamp>) -> Result<()> {
        self.caller.change_directory(name)?;
        append(&mut self.path, name)?;
        append(&mut self.path, b"/")?;
        let directory = self.caller.view.working_directory();
        Ok(push(&mut self.levels, Level { directory, path_length: self.path.len(), modified })?)
    }

    pub fn is_at(&self, path: &[u8]) -> bool {
        self.path == path
    }

    pub fn set_time_of_top(&mut self, modified: Timestamp) {
        self.top.modified = Some(modified);
    }

    /// Looks a clean path up from the top, and stays.
    pub fn find(&self, path: &[u8]) -> Result<Location> {
        let here = self.caller.view.working_directory();
        self.caller.set_working_directory(self.top.directory.clone())?;
        let found = self.caller.resolve(DirFd::CWD, path, AtFlags::SYMLINK_NOFOLLOW);
        self.caller.set_working_directory(here)?;
        Ok(found?)
    }

    pub fn finish(&mut self) -> Result<()> {
        while !self.levels.is_empty() {
            self.leave()?;
        }
        self.set_time(&self.top)
    }

    fn leave(&mut self) -> Result<()> {
        let left = self.levels.pop();
        self.path.truncate(self.levels.last().map_or(0, |level| level.path_length));
        left.map_or(Ok(()), |left| self.set_time(&left))
    }

    fn set_time(&self, level: &Level) -> Result<()> {
        let Some(time) = level.modified.map(NewTime::At) else { return Ok(()) };
        Ok(level.directory.set_times(&self.caller.credentials, time, time)?)
    }
}
