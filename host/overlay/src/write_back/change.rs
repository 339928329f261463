//! What an entry of a layer asks for (OCI image specification, `layer.md`).

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use bulkhead_images::limits::MAX_PATH;
use bulkhead_images::{OPAQUE, Quoted, TarEntry, TarRole, WHITEOUT};

/// Each path is made of plain names.
pub enum Change {
    Put(PathBuf),
    Remove(PathBuf),
    /// A compartment sends this before all else in the folder.
    Empty(PathBuf),
}

impl Change {
    pub fn of(entry: &TarEntry) -> Result<Self> {
        let mut path = clean(&entry.path)?;
        let name = path.file_name().unwrap_or_default();
        match (name.as_bytes().strip_prefix(WHITEOUT), entry.role) {
            (None, _) | (_, Some(TarRole::File)) => Ok(Self::Put(path)),
            (_, None | Some(TarRole::Opaque)) if name.as_bytes() == OPAQUE => {
                path.pop();
                Ok(Self::Empty(path))
            }
            (Some(b"" | b"." | b".."), _) => bail!("it is a whiteout of no name"),
            (Some(hidden), _) => Ok(Self::Remove(path.with_file_name(as_path(hidden)))),
        }
    }
}

pub fn clean(path: &[u8]) -> Result<PathBuf> {
    let mut cleaned = PathBuf::new();
    for component in as_path(path).components() {
        match component {
            Component::Normal(name) => cleaned.push(name),
            Component::ParentDir => bail!("a path has `..` in it"),
            _ => {}
        }
    }
    ensure!(cleaned.as_os_str().len() <= MAX_PATH, "its path has more than {MAX_PATH} bytes");
    Ok(cleaned)
}

pub fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// As the container names it, and safe to print.
pub fn quote(path: &Path) -> Quoted {
    let inside = Path::new("/").join(path.strip_prefix(".").unwrap_or(path));
    Quoted::new(inside.as_os_str().as_bytes())
}
