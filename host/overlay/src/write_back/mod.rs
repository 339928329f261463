//! Makes a root hold what a compartment's saved layer says. The layer is not trusted.
//!
//! It says what differs from the *image*. So it is silent on a file that came from the upper layer
//! and was deleted, and that file is found by its absence. It is read twice: first to check it and
//! find those files, and then to write.

mod change;
mod files;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bulkhead_images::{Ending, TarEntry, TarKind, TarReader};
use rustix::fs::{AtFlags, unlinkat};
use rustix::io::Errno;

use self::change::Change;
use crate::root::Root;
use crate::upper::{Given, Stamp};

type Layer<'a> = TarReader<BufReader<&'a File>>;

/// All changes were written but some.
#[derive(Debug)]
pub struct Incomplete {
    first: String,
    others: u64,
}

struct Writer<'a> {
    root: &'a Root,
    given: &'a Given,
    /// The folders above the entry in hand. Each gets its time once it is left, since a new name in
    /// it would undo that.
    folders: Vec<(PathBuf, (i64, i64))>,
    failures: Option<Incomplete>,
}

pub fn write_back(root: &Root, given: &Given, file: &File) -> Result<()> {
    let mut deleted: BTreeSet<&Path> = given.keys().map(PathBuf::as_path).collect();
    let mut layer = read(file)?;
    while let Some(entry) = layer.next_entry()? {
        if let Ok(Change::Put(path)) = Change::of(&entry) {
            deleted.remove(path.as_path());
        }
        layer.skip_contents()?;
    }

    let (mut layer, mut writer) =
        (read(file)?, Writer { root, given, folders: Vec::new(), failures: None });
    for path in deleted.into_iter().rev().filter(|path| path.parent().is_some()) {
        let result = writer.take_back(path);
        writer.note(path, result);
    }
    while let Some(entry) = layer.next_entry().transpose() {
        let Ok(entry) = entry.map_err(|error| writer.note("".as_ref(), Err(error.into()))) else {
            break;
        };
        let result = Change::of(&entry).and_then(|change| writer.apply(change, &entry, &mut layer));
        writer.note(change::as_path(&entry.path), result);
    }
    writer.leave_folders(None);
    writer.failures.map_or(Ok(()), |failures| Err(failures.into()))
}

fn read(mut file: &File) -> Result<Layer<'_>> {
    file.rewind()?;
    Ok(TarReader::new(BufReader::new(file), Ending::Marked))
}

impl Writer<'_> {
    /// A folder stays if the host has put something in it meanwhile.
    fn take_back(&self, path: &Path) -> Result<()> {
        let Some((_, metadata)) = self.root.find(path)? else { return Ok(()) };
        let (folder, name) = self.root.place(path)?;
        let flags = if metadata.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        match unlinkat(folder, name, flags) {
            Err(Errno::NOTEMPTY) => Ok(()),
            removed => Ok(removed?),
        }
    }

    fn apply(&mut self, change: Change, entry: &TarEntry, layer: &mut Layer) -> Result<()> {
        let (Change::Put(path) | Change::Remove(path) | Change::Empty(path)) = &change;
        self.leave_folders(Some(path));
        match (change, &entry.kind) {
            (Change::Remove(path), _) => Ok(self.root.remove(&path)?),
            (Change::Empty(path), _) => Ok(self.root.empty(&path)?),
            (Change::Put(path), TarKind::Directory) => {
                files::put_folder(self.root, &path, entry)?;
                self.folders.pop_if(|(last, _)| *last == path);
                self.folders.push((path, files::time_of(entry)));
                Ok(())
            }
            (Change::Put(path), _) if self.only_the_host_changed(&path, entry)? => Ok(()),
            (Change::Put(path), _) => files::put_file(self.root, &path, entry, layer),
        }
    }

    /// The compartment sends back all that it was given. That must not undo an edit of the host's.
    fn only_the_host_changed(&self, path: &Path, entry: &TarEntry) -> Result<bool> {
        let (Some(given), &TarKind::File { size }) = (self.given.get(path), &entry.kind) else {
            return Ok(false);
        };
        Ok(Stamp { size, modified: files::time_of(entry) } == *given
            && self.root.find(path)?.is_some_and(|(_, now)| Stamp::from(&now) != *given))
    }

    fn leave_folders(&mut self, next: Option<&Path>) {
        let is_left =
            |(folder, _): &mut (PathBuf, _)| !next.is_some_and(|it| it.starts_with(folder));
        while let Some((path, time)) = self.folders.pop_if(is_left) {
            let result = self.root.hold(&path).and_then(|folder| files::set_time(&folder, time));
            self.note(&path, result.map_err(Into::into));
        }
    }

    fn note(&mut self, path: &Path, result: Result<()>) {
        match (result, &mut self.failures) {
            (Ok(()), _) => {}
            (Err(_), Some(failures)) => failures.others += 1,
            (Err(error), None) => {
                let first = format!("{}: {error:#}", change::quote(path));
                self.failures = Some(Incomplete { first, others: 0 });
            }
        }
    }
}

impl fmt::Display for Incomplete {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, others } = self;
        match others {
            0 => write!(formatter, "one change did not reach the container's root: {first}"),
            _ => write!(
                formatter,
                "{} changes did not reach the container's root; the first is {first}",
                others + 1
            ),
        }
    }
}

impl std::error::Error for Incomplete {}
