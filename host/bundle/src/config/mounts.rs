//! `mounts`: host folders and files, tmpfs, and what every compartment has anyway.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::storage::MAX_MOUNTS;
use bulkhead_node::state::{self, Source, Spec, Text, Tmpfs};
use serde::Deserialize;

use super::Rest;
use crate::notation::tmpfs;
use crate::root;

const SHM: &str = "/dev/shm";

/// With the type that each must have.
const SUPPLIED: [(&str, &str); 7] = [
    ("/proc", "proc"),
    ("/sys", "sysfs"),
    ("/sys/fs/cgroup", "cgroup"),
    ("/sys/fs/cgroup", "cgroup2"),
    ("/dev", "tmpfs"),
    ("/dev/pts", "devpts"),
    ("/dev/mqueue", "mqueue"),
];

/// Any mount may have these. No mount leaves a compartment.
const NEUTRAL: [&str; 7] =
    ["private", "rprivate", "slave", "rslave", "relatime", "strictatime", "defaults"];

/// What a host folder can be. No device of the host's opens through one.
const OF_FOLDERS: [&str; 10] =
    ["bind", "rbind", "ro", "rro", "rw", "exec", "noexec", "suid", "nosuid", "nodev"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Mount {
    destination: PathBuf,
    #[serde(rename = "type")]
    kind: String,
    source: PathBuf,
    options: Vec<String>,
    #[serde(flatten)]
    rest: Rest,
}

pub fn options() -> Vec<&'static str> {
    [&NEUTRAL[..], &OF_FOLDERS, &["dev"]].concat()
}

/// A bundle, and the name of its pod's head.
type Origin<'a> = (&'a Path, Option<&'a str>);

pub fn add_all(mounts: &[Mount], origin: Origin, spec: &mut Spec) -> Result<()> {
    for mount in mounts {
        mount.add(origin, spec).with_context(|| format!("the mount on {:?}", mount.destination))?;
    }
    ensure!(spec.mounts.len() <= MAX_MOUNTS, "there can be {} bind mounts at most", MAX_MOUNTS - 1);
    Ok(())
}

pub fn host(source: &Path, target: &Path, read_only: bool) -> Result<state::Mount> {
    let file = source.metadata().with_context(|| format!("cannot use {source:?}"))?;
    ensure!(
        file.is_dir() || file.is_file(),
        "{source:?} is a device, a socket or a FIFO of the host, and those are not supported"
    );
    let source = Source::Host { path: Text::new(source), is_file: file.is_file() };
    let options = if read_only { "ro" } else { "" }.to_owned();
    Ok(state::Mount {
        source,
        target: Text::new(target),
        read_only,
        no_suid: false,
        no_exec: false,
        options,
    })
}

impl Mount {
    fn add(&self, (bundle, sandbox): Origin, spec: &mut Spec) -> Result<()> {
        self.rest.refuse("", &[])?;
        let target = clean(&self.destination);
        ensure!(target.parent().is_some(), "a mount on / is not supported");
        let is_bind = self.kind == "bind" || self.has("bind") || self.has("rbind");
        let is_this = |&(path, kind): &(&str, &str)| target == Path::new(path) && kind == self.kind;
        if !is_bind && SUPPLIED.iter().any(is_this) {
            return Ok(());
        }
        // This mount hides those that came before it, at or beneath its place.
        spec.mounts.retain(|earlier| !earlier.target.as_path().starts_with(&target));
        spec.tmpfs.retain(|earlier| !Path::new(&earlier.path).starts_with(&target));

        let (source, is_shm) = (bundle.join(&self.source), target == Path::new(SHM));
        let is_made_for_it = source == bundle.join("shm")
            || sandbox.is_some_and(|name| source.ends_with(format!("sandboxes/{name}/shm")));
        match self.kind.as_str() {
            // podman makes a tmpfs for each container, and containerd for each pod. Only its size matters.
            _ if is_bind && is_shm && is_made_for_it => {
                let room = rustix::fs::statvfs(&source)?;
                spec.shm_size = room.f_blocks.saturating_mul(room.f_frsize);
            }
            _ if is_bind => spec.mounts.push(self.bind(&source, &target)?),
            "tmpfs" => {
                let mount = self.tmpfs(&target, spec)?;
                match is_shm && mount == (Tmpfs { size: mount.size, ..tmpfs::parse(SHM)? }) {
                    true => spec.shm_size = mount.size,
                    false => spec.tmpfs.push(mount),
                }
            }
            kind => bail!("the type {kind:?} is not supported there"),
        }
        Ok(())
    }

    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given == option)
    }

    fn telling_options(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.options.iter().map(String::as_str).filter(|option| !NEUTRAL.contains(option))
    }

    fn bind(&self, source: &Path, target: &Path) -> Result<state::Mount> {
        if let Some(option) = self.telling_options().find(|option| !OF_FOLDERS.contains(option)) {
            bail!("the option {option} is not supported on a bind mount");
        }
        // The last word on each matter holds.
        let denies = |words: &[&str]| {
            self.telling_options().rfind(|it| words.contains(it)).is_some_and(|it| it != words[0])
        };
        let (no_suid, no_exec) = (denies(&["suid", "nosuid"]), denies(&["exec", "noexec"]));
        Ok(state::Mount { no_suid, no_exec, ..host(source, target, denies(&["rw", "ro", "rro"]))? })
    }

    fn tmpfs(&self, target: &Path, spec: &Spec) -> Result<Tmpfs> {
        ensure!(
            !(self.has("tmpcopyup") && root::has_entries(spec, target)),
            "the option tmpcopyup is not supported on a folder with files; give notmpcopyup"
        );
        let options: Vec<_> = self.telling_options().filter(|it| *it != "tmpcopyup").collect();
        // Linux's defaults, in place of Docker's.
        let parsed = tmpfs::parse(&format!("/tmp:suid,dev,exec,{}", options.join(",")))?;
        Ok(Tmpfs { path: target.to_string_lossy().into_owned(), ..parsed })
    }
}

fn clean(path: &Path) -> PathBuf {
    path.components().fold("/".into(), |mut clean: PathBuf, component| {
        match component {
            Component::ParentDir => _ = clean.pop(),
            Component::CurDir => {}
            component => clean.push(component),
        }
        clean
    })
}
