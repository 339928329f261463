//! `cp`, with Docker's rules for where the copy lands.

mod entries;
mod pack;
mod unpack;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_node::client::{self, Transfer};
use bulkhead_node::home::Home;
use bulkhead_node::protocol::Job;
use bulkhead_node::state::{Exit, Id, Text};

#[derive(clap::Args)]
pub struct Options {
    /// COMPARTMENT:PATH, a path here, or - for a tar on standard input
    source: OsString,
    /// COMPARTMENT:PATH, a path here, or - for a tar on standard output
    destination: OsString,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Folder,
    Other,
}

pub fn copy(home: &Home, options: &Options) -> Result<()> {
    let (source, destination) = (&options.source, &options.destination);
    ensure!(!source.is_empty() && !destination.is_empty(), "a path cannot be empty");
    let copied = match (inside(source), inside(destination)) {
        (Some((name, path)), None) => {
            copy_out(home, &client::find(home, name)?.id, &path, destination.as_ref())
        }
        (None, Some((name, path))) => {
            copy_in(home, &client::find(home, name)?.id, source.as_ref(), &path)
        }
        (Some(_), Some(_)) => bail!("copying between compartments is not supported"),
        (None, None) => bail!("one of the two paths must be COMPARTMENT:PATH"),
    };
    copied.with_context(|| format!("cannot copy {source:?} to {destination:?}"))
}

/// A path here that holds a colon must start with `/` or `.`.
fn inside(argument: &OsStr) -> Option<(&str, PathBuf)> {
    let bytes = argument.as_bytes();
    let colon = bytes.iter().position(|&byte| byte == b':')?;
    let name = str::from_utf8(&bytes[..colon]).ok().filter(|name| !name.starts_with(['/', '.']))?;
    Some((name, Path::new("/").join(OsStr::from_bytes(&bytes[colon + 1..]))))
}

fn ends_with(path: &Path, end: &str) -> bool {
    path.as_os_str().as_bytes().ends_with(end.as_bytes())
}

/// What the copy is called inside an existing folder. `.` copies a folder's contents.
fn own_name(source: &Path) -> &OsStr {
    source.file_name().filter(|_| !ends_with(source, "/.")).unwrap_or(".".as_ref())
}

/// Returns the folder that the copy goes in, and its name there.
fn landing<'a>(
    (source, kind): (&'a Path, Kind),
    (destination, existing): (&'a Path, Option<Kind>),
) -> Result<(&'a Path, &'a OsStr)> {
    let wants_folder = ends_with(destination, "/") || ends_with(destination, "/.");
    match (kind, existing) {
        (_, Some(Kind::Folder)) => return Ok((destination, own_name(source))),
        (Kind::Folder, Some(Kind::Other)) => bail!("cannot copy a directory to a file"),
        (Kind::Other, _) if wants_folder => bail!("the destination directory does not exist"),
        _ => {}
    }
    let place = destination.parent().zip(destination.file_name());
    let (folder, name) = place.context("the destination directory does not exist")?;
    Ok((if folder.as_os_str().is_empty() { ".".as_ref() } else { folder }, name))
}

fn copy_out(home: &Home, id: &Id, source: &Path, destination: &Path) -> Result<()> {
    let to_stdout = destination.as_os_str() == "-";
    ensure!(!to_stdout || !io::stdout().is_terminal(), "standard output is a terminal");
    let mut transfer = Transfer::begin(home, id, Job::Archive(Text::new(source)))?;
    let copied = if to_stdout {
        pack::rename(&mut transfer, own_name(source), io::stdout().lock())
    } else {
        // The links that lead to the destination are the user's own. It may itself be from a tenant.
        ensure!(
            !destination.is_symlink(),
            "the destination is a symbolic link; name what it leads to"
        );
        let resolved = fs::canonicalize(destination).ok();
        let existing = match resolved.as_ref().map(fs::metadata).transpose()? {
            Some(file) if file.is_dir() => Some(Kind::Folder),
            Some(file) if file.is_file() => Some(Kind::Other),
            Some(_) => bail!("the destination must be a directory or a regular file"),
            None => None,
        };
        let destination = resolved.as_deref().unwrap_or(destination);
        unpack::unpack(&mut transfer, |kind| landing((source, kind), (destination, existing)))
    };
    conclude(transfer, copied)
}

fn copy_in(home: &Home, id: &Id, source: &Path, destination: &Path) -> Result<()> {
    let extract = |folder: &Path| Transfer::begin(home, id, Job::Extract(Text::new(folder)));
    if source.as_os_str() == "-" {
        ensure!(!io::stdin().is_terminal(), "standard input is a terminal; pipe a tar in");
        let is_folder = examine(home, id, destination)? == Some(Kind::Folder);
        ensure!(is_folder, "the destination of a tar must be a directory");
        let mut transfer = extract(destination)?;
        let copied = io::copy(&mut io::stdin().lock(), &mut transfer);
        return conclude(transfer, copied.map(drop).map_err(Into::into));
    }
    let kind = if fs::symlink_metadata(source)?.is_dir() { Kind::Folder } else { Kind::Other };
    let (folder, name) = landing((source, kind), (destination, examine(home, id, destination)?))?;
    let mut transfer = extract(folder)?;
    let mut buffered = BufWriter::with_capacity(32 << 10, &mut transfer);
    let copied = pack::pack(source, name, &mut buffered).and_then(|()| Ok(buffered.flush()?));
    drop(buffered);
    conclude(transfer, copied)
}

fn examine(home: &Home, id: &Id, path: &Path) -> Result<Option<Kind>> {
    let is_missing =
        |errno: u16| io::Error::from_raw_os_error(errno.into()).kind() == ErrorKind::NotFound;
    match Transfer::begin(home, id, Job::Examine(Text::new(path)))?.outcome()? {
        (Exit::Status(0), _) => Ok(Some(Kind::Folder)),
        (Exit::Status(1), _) => Ok(Some(Kind::Other)),
        (Exit::JobFailed { errno }, _) if is_missing(errno) => Ok(None),
        (_, why) => bail!(why),
    }
}

/// A job that ended first knows best what went wrong. It may also have had all that it needed.
fn conclude(transfer: Transfer, copied: Result<()>) -> Result<()> {
    if copied.is_err() && !transfer.has_ended() {
        return copied;
    }
    let was_cut_off = transfer.refused_input();
    transfer.finish()?;
    if was_cut_off { Ok(()) } else { copied }
}
