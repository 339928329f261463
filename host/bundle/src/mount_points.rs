//! Makes what a read-only root lacks, as runc does. The compartment sees to a writable one.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use bulkhead_node::state::{Source, Spec};
use rustix::fs::{FileType, Mode, mkdirat, mknodat};
use rustix::io::Errno;

use super::root;

const SUPPLIED: [&str; 3] = ["/proc", "/sys", "/dev"];

pub fn make(spec: &Spec) -> Result<()> {
    if !spec.read_only {
        return Ok(());
    }
    let tmpfs = || spec.tmpfs.iter().map(|mount| Path::new(&mount.path));
    let folders = (SUPPLIED.iter().map(Path::new).chain(tmpfs()))
        .chain([spec.process.working_directory.as_path()]);
    let binds = spec.mounts.iter().map(|mount| {
        (mount.target.as_path(), matches!(mount.source, Source::Host { is_file: true, .. }))
    });
    let wanted: Vec<_> = folders.map(|path| (path, false)).chain(binds).collect();

    // What lies within another mount is not the root's to hold.
    let bare = Spec { mounts: spec.mounts.iter().take(1).cloned().collect(), ..spec.clone() };
    let tops = spec.mounts.iter().skip(1).map(|mount| mount.target.as_path());
    let tops: Vec<_> = tops.chain(tmpfs()).chain(SUPPLIED.map(Path::new)).collect();
    for (path, is_file) in wanted {
        if !tops.iter().any(|top| path != *top && path.starts_with(top)) {
            let made = root::resolve(&bare, path).and_then(|path| make_one(&bare, &path, is_file));
            made.with_context(|| format!("cannot make {path:?} in the root"))?;
        }
    }
    Ok(())
}

/// `path` has no links.
fn make_one(spec: &Spec, path: &Path, is_file: bool) -> io::Result<()> {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
    make_one(spec, parent, false)?;
    let parent = root::open(spec, parent)?;
    let made = match is_file {
        true => mknodat(parent, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0),
        false => mkdirat(parent, name, Mode::from_raw_mode(0o755)),
    };
    if made == Err(Errno::EXIST) { Ok(()) } else { Ok(made?) }
}
