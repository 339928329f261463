//! The network namespace that a caller gives a container, or sets up for the pid that it is given.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub fn of(pid: u32) -> PathBuf {
    format!("/proc/{pid}/ns/net").into()
}

pub fn check_not_ours(path: &Path) -> Result<()> {
    let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino()));
    let given = identity(path).with_context(|| format!("no network namespace at {path:?}"))?;
    ensure!(
        given != identity("/proc/self/ns/net".as_ref())?,
        "the host's network namespace is not supported"
    );
    Ok(())
}
