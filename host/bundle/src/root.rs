//! Looks at a container's files from the host, before there is a compartment to ask.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};
use bulkhead_images::limits::MAX_ACCOUNT_FILE;
use bulkhead_node::state::{Source, Spec};
use bulkhead_node::text::describe_errno;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

/// Linux's.
const MAX_LINKS: usize = 40;

/// Callers make exit codes of these words, and expect them from `create`.
pub fn check_program(spec: &Spec) -> Result<()> {
    let Some(name) = spec.process.arguments.first() else { return Ok(()) };
    let check = |path: &Path| {
        let file = metadata(spec, &spec.process.working_directory.as_path().join(path))?;
        let may_run = file.is_file() && file.mode() & 0o111 != 0;
        if may_run { io::Result::Ok(()) } else { Err(Errno::ACCESS.into()) }
    };
    let why = if name.0.contains(&b'/') {
        let Err(error) = check(name.as_path()) else { return Ok(()) };
        describe_errno(error.raw_os_error().unwrap_or_default() as u16)
    } else {
        let search = spec.process.environment.get("PATH").unwrap_or_default();
        let mut folders = std::env::split_paths(OsStr::from_bytes(search));
        if folders.any(|folder| check(&folder.join(name.as_path())).is_ok()) {
            return Ok(());
        }
        "executable file not found in $PATH".to_owned()
    };
    bail!("unable to start container process: exec: {name:?}: {why}")
}

/// `None` unless it is a regular file.
pub fn accounts(spec: &Spec) -> Option<String> {
    let handle = find(spec, "/etc/passwd".as_ref()).ok()?;
    handle.metadata().ok().filter(Metadata::is_file)?;
    let mut text = Vec::new();
    let file = File::open(reopening(&handle)).ok()?;
    file.take(MAX_ACCOUNT_FILE as u64).read_to_end(&mut text).ok()?;
    Some(String::from_utf8_lossy(&text).into_owned())
}

pub fn has_entries(spec: &Spec, folder: &Path) -> bool {
    let entries = find(spec, folder).and_then(|handle| fs::read_dir(reopening(&handle)));
    entries.is_ok_and(|mut entries| entries.next().is_some())
}

fn metadata(spec: &Spec, path: &Path) -> io::Result<Metadata> {
    find(spec, path)?.metadata()
}

fn reopening(handle: &File) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}

fn find(spec: &Spec, path: &Path) -> io::Result<File> {
    open(spec, &resolve(spec, path)?)
}

/// Follows links as the compartment would, from one mount into another.
pub fn resolve(spec: &Spec, path: &Path) -> io::Result<PathBuf> {
    follow(path, |path| link_text(spec, path))
}

/// `link_text` is asked about each step of the way.
pub fn follow(
    path: &Path,
    link_text: impl Fn(&Path) -> io::Result<Option<PathBuf>>,
) -> io::Result<PathBuf> {
    let (mut done, mut rest, mut links) = (PathBuf::from("/"), path.to_owned(), 0);
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else { return Ok(done) };
        let mut after = components.as_path().to_owned();
        match component {
            Component::ParentDir => _ = done.pop(),
            component => done.push(component),
        }
        if let Some(target) = link_text(&done)? {
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            after = target.join(after);
            done.pop();
        }
        rest = after;
    }
}

/// What is missing may be a folder that will be made for a mount point, so it counts as no link.
pub fn link_text(spec: &Spec, path: &Path) -> io::Result<Option<PathBuf>> {
    match open(spec, path) {
        Ok(file) if file.metadata()?.is_symlink() => {
            let text = rustix::fs::readlinkat(&file, "", Vec::new())?;
            Ok(Some(OsStr::from_bytes(text.as_bytes()).into()))
        }
        _ => Ok(None),
    }
}

/// Follows no link, so that a container that runs cannot lead it to the host's files.
pub fn open(spec: &Spec, path: &Path) -> io::Result<File> {
    let innermost = spec.mounts.iter().rev().find_map(|mount| {
        let Source::Host { path: source, .. } = &mount.source else { return None };
        Some((source.as_path(), path.strip_prefix(mount.target.as_path()).ok()?))
    });
    let (source, within) = innermost.ok_or(io::Error::from(ErrorKind::NotFound))?;
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let top = rustix::fs::open(source, flags, Mode::empty())?;
    if within.as_os_str().is_empty() {
        return Ok(top.into());
    }
    let rules = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(openat2(top, within, flags | OFlags::NOFOLLOW, Mode::empty(), rules)?.into())
}
