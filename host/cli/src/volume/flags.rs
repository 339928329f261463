//! `-v SOURCE:TARGET[:OPTIONS]` and `--storage-opt`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::storage::{BLOCK_SIZE, MAX_MOUNTS};
use bulkhead_node::state::{Id, Mount, Source, Spill, Text, Tmpfs, check_name};
use bulkhead_node::text::describe_errno;

use crate::network::rate;

/// Docker's, for SELinux and for macOS.
const MEANINGLESS: [&str; 5] = ["z", "Z", "cached", "delegated", "consistent"];

#[derive(clap::Args)]
pub struct StorageFlags {
    /// Mount a host's folder or file, or a volume, which is made if need be
    #[arg(short, long, value_name = "[SOURCE:]TARGET[:ro]")]
    volume: Vec<OsString>,
    /// Limit the disk for changed files: size=SIZE [default: 10g; 0 for none], or bandwidth=RATE
    #[arg(long, value_name = "KEY=VALUE", value_parser = storage_option)]
    storage_opt: Vec<Spill>,
}

impl StorageFlags {
    pub fn mounts(&self, tmpfs: &[Tmpfs]) -> Result<Vec<Mount>> {
        ensure!(self.volume.len() <= MAX_MOUNTS, "-v can be given {MAX_MOUNTS} times at most");
        let mut mounts: Vec<Mount> = Vec::new();
        for text in &self.volume {
            let mount = mount(text.as_bytes()).with_context(|| format!("invalid -v {text:?}"))?;
            let is_taken = mounts.iter().any(|earlier| earlier.target == mount.target)
                || tmpfs.iter().any(|other| other.path.as_bytes() == mount.target.0);
            ensure!(!is_taken, "duplicate mount point: {:?}", mount.target);
            mounts.push(mount);
        }
        mounts.sort_by_key(|mount| mount.target.as_path().components().count());
        Ok(mounts)
    }

    pub fn spill(&self) -> Spill {
        self.storage_opt.iter().fold(Spill::default(), |earlier, later| Spill {
            size: later.size.or(earlier.size),
            bandwidth: later.bandwidth.or(earlier.bandwidth),
        })
    }
}

fn storage_option(text: &str) -> Result<Spill> {
    match text.split_once('=') {
        Some(("size", "0")) => Ok(Spill { size: Some(0), bandwidth: None }),
        Some(("size", size)) => {
            let size = super::disk_size(size)?;
            Ok(Spill { size: Some(size - size % BLOCK_SIZE), bandwidth: None })
        }
        Some(("bandwidth", rate)) => {
            let rate = rate::parse(rate).map_err(anyhow::Error::msg)?;
            Ok(Spill { size: None, bandwidth: Some(rate) })
        }
        _ => bail!("the options are size=SIZE and bandwidth=RATE"),
    }
}

fn mount(text: &[u8]) -> Result<Mount> {
    let parts: Vec<_> = text.split(|&byte| byte == b':').map(|part| Text(part.into())).collect();
    let (source, target, options) = match &parts[..] {
        _ if parts.iter().any(|part| part.0.is_empty()) => bail!("a part of it is empty"),
        [target] => (None, target, String::new()),
        [source, target] => (Some(source), target, String::new()),
        [source, target, options] => (Some(source), target, options.lossy()),
        _ => bail!("expected [SOURCE:]TARGET[:OPTIONS], with no colon in a path"),
    };
    let target = clean_target(target)?;
    let words: Vec<_> = options.split(',').filter(|_| !options.is_empty()).collect();
    for word in &words {
        let is_known = ["ro", "rw", "nocopy"].contains(word) || MEANINGLESS.contains(word);
        ensure!(is_known, "{word:?} is none of ro, rw and nocopy");
    }
    let (read_only, nocopy) = (words.contains(&"ro"), words.contains(&"nocopy"));
    ensure!(!(read_only && words.contains(&"rw")), "ro and rw conflict");

    let copy = !read_only && !nocopy;
    let source = match source {
        None => Source::Volume { name: Id::random()?.to_string(), is_anonymous: true, copy },
        Some(path) if matches!(path.0.first(), Some(b'/' | b'.')) => {
            ensure!(!nocopy, "nocopy is for volumes, and not for the host's paths");
            host_source(path.as_path())?
        }
        Some(name) => {
            check_name(&name.lossy()).context(
                "a path on the host starts with / or ., and any other source is a volume",
            )?;
            Source::Volume { name: name.lossy(), is_anonymous: false, copy }
        }
    };
    Ok(Mount { source, target, read_only, no_suid: false, no_exec: false, options })
}

fn clean_target(target: &Text) -> Result<Text> {
    ensure!(target.as_path().is_absolute(), "the target {target:?} needs to be an absolute path");
    let mut clean = PathBuf::new();
    for component in target.as_path().components() {
        match component {
            Component::ParentDir => _ = clean.pop(),
            component => clean.push(component),
        }
    }
    ensure!(clean.parent().is_some(), "the target cannot be /");
    Ok(Text::new(clean))
}

/// Links stay in the path, and are followed at each start.
fn host_source(given: &Path) -> Result<Source> {
    let find = || {
        let has_parents = given.components().any(|component| component == Component::ParentDir);
        let path = if has_parents { given.canonicalize()? } else { path::absolute(given)? };
        std::io::Result::Ok((path.metadata()?, path.components().collect::<PathBuf>()))
    };
    let (metadata, path) = match find() {
        Ok(found) => found,
        Err(error) => {
            let why = describe_errno(error.raw_os_error().unwrap_or_default() as u16);
            bail!("cannot use the host's path {given:?}: {why}");
        }
    };
    ensure!(
        metadata.is_dir() || metadata.is_file(),
        "{path:?} is neither a folder nor a regular file"
    );
    Ok(Source::Host { path: Text::new(path), is_file: metadata.is_file() })
}
