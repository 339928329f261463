//! Reads a tar that a tenant made. Nothing in it is believed.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_images::limits::MAX_PATH;
use bulkhead_images::{Ending, TarEntry, TarReader};

/// Gives `take` each entry, with its [`confine`]d path and its contents. The first entry, and no
/// other, is the file that was asked for, and has the empty path.
pub fn each<R: Read>(
    source: R,
    mut take: impl FnMut(PathBuf, &TarEntry, &mut TarReader<R>) -> Result<()>,
) -> Result<()> {
    let mut archive = TarReader::new(source, Ending::Marked);
    let mut is_first = true;
    while let Some(entry) = archive.next_entry().context("the compartment's archive is bad")? {
        let path = confine(&entry.path)?;
        ensure!(path.as_os_str().is_empty() == is_first, "the archive has {path:?} out of place");
        take(path, &entry, &mut archive)
            .with_context(|| format!("at {:?}", as_path(&entry.path)))?;
        is_first = false;
    }
    ensure!(!is_first, "the compartment's archive is empty");
    Ok(())
}

pub fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// The result is relative, and holds no `.` or `..`.
pub fn confine(path: &[u8]) -> Result<PathBuf> {
    ensure!(path.len() <= MAX_PATH, "the archive has a path of over {MAX_PATH} bytes");
    let parts = as_path(path).components().filter(|part| *part != Component::CurDir);
    let parts = parts.map(|part| match part {
        Component::Normal(name) => Ok(name),
        _ => bail!("the archive's {:?} leads outside the destination", as_path(path)),
    });
    parts.collect()
}
