//! Writing a file that is there in full or not at all, however the command ends.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
use tempfile::{Builder, TempPath};

const DRAFT_PREFIX: &str = ".bulkhead-";

/// No path, or `-`, means standard output.
pub fn write_archive(path: Option<&Path>, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let write = |file: &File| {
        ensure!(
            !file.is_terminal(),
            "the output is a terminal; redirect it, or name a file with -o"
        );
        write(file)
    };
    let Some(path) = path.filter(|path| path.as_os_str() != "-") else {
        return write(&io::stdout().as_fd().try_clone_to_owned()?.into());
    };
    let cannot_write = || format!("cannot write {path:?}");
    // A device or a pipe cannot be replaced by a file.
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return write(&File::options().write(true).open(path).with_context(cannot_write)?);
    }
    let draft = WholeFile::new(path).with_context(cannot_write)?;
    write(draft.file())?;
    draft.finish().with_context(cannot_write)
}

/// Only its owner can read it, as with `docker save`.
struct WholeFile {
    file: File,
    path: PathBuf,
    /// Only on a file system that has no nameless files. A command that is killed leaves it behind.
    draft: Option<TempPath>,
}

impl WholeFile {
    fn new(path: &Path) -> io::Result<Self> {
        // A symbolic link stays, and leads to the new file.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        if let Ok(nameless) = open(folder_of(&path), flags, Mode::RUSR | Mode::WUSR) {
            return Ok(Self { file: nameless.into(), path, draft: None });
        }
        let named = Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder_of(&path))?;
        let (file, draft) = named.into_parts();
        Ok(Self { file, path, draft: Some(draft) })
    }

    fn file(&self) -> &File {
        &self.file
    }

    fn finish(self) -> io::Result<()> {
        self.file.sync_all()?;
        let own = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| Ok(linkat(CWD, &own, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let draft = match self.draft {
            Some(draft) => draft,
            None => Builder::new()
                .prefix(DRAFT_PREFIX)
                .make_in(folder_of(&self.path), link)?
                .into_temp_path(),
        };
        Ok(draft.persist(&self.path)?)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
