//! What is kept of each container: a folder, with `state.json`, `execs/` and, until it starts, a
//! socket on which its stand-in waits.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_bundle::hooks::{Hook, Hooks};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::state::{self, Id, Spec};
use serde::{Deserialize, Serialize};

use super::host_process::HostProcess;
use super::{NAME, describe};

pub const START_SOCKET: &str = "start.sock";
pub const VERSION: u32 = 1;
const STATE: &str = "state.json";

pub struct Containers(PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Container {
    pub version: u32,
    pub id: String,
    #[serde(skip)]
    pub folder: PathBuf,
    pub bundle: PathBuf,
    pub rootfs: PathBuf,
    pub created: u64,
    pub annotations: BTreeMap<String, String>,
    pub hooks: Hooks,
    pub stand_in: HostProcess,
    /// Callers do not give each command the same environment.
    pub home: PathBuf,
    pub compartment: Id,
    pub spec: Spec,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Creating,
    Created,
    Running,
    Paused,
    Stopped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Creating => "creating",
            Self::Created => "created",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Stopped => "stopped",
        }
    }
}

impl Containers {
    pub fn at(root: Option<PathBuf>) -> Result<Self> {
        let users = std::env::var_os("XDG_RUNTIME_DIR")
            .filter(|folder| !folder.is_empty() && !rustix::process::geteuid().is_root());
        let usual = || PathBuf::from(users.unwrap_or("/run".into())).join(NAME);
        Ok(Self(path::absolute(root.unwrap_or_else(usual))?))
    }

    pub fn folder(&self, id: &str) -> Result<PathBuf> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_+-.".contains(&byte);
        ensure!(
            id.bytes().all(is_allowed) && !["", ".", ".."].contains(&id),
            "invalid container ID format: {id:?} is not made of letters, digits and _+-."
        );
        Ok(self.0.join(id))
    }

    /// Whoever makes the folder has the ID.
    pub fn claim(&self, id: &str) -> Result<PathBuf> {
        let folder = self.folder(id)?;
        let make = |path, parents| DirBuilder::new().recursive(parents).mode(0o700).create(path);
        match make(&self.0, true).and_then(|()| make(&folder, false)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("container with id exists: {id}")
            }
            made => made.with_context(|| format!("cannot make {folder:?}"))?,
        }
        Ok(folder)
    }

    pub fn get(&self, id: &str) -> Result<Option<Container>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let folder = self.folder(id)?;
        let path = folder.join(STATE);
        let read = || {
            let json = match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                json => json?,
            };
            let Versioned { version } = serde_json::from_slice(&json)?;
            ensure!(version == VERSION, "it has version {version}, and this one reads {VERSION}");
            Ok(Some(Container { folder, ..serde_json::from_slice(&json)? }))
        };
        read().with_context(|| format!("cannot read {path:?}"))
    }

    pub fn find(&self, id: &str) -> Result<Container> {
        self.get(id)?.with_context(|| format!("container does not exist: {id}"))
    }

    pub fn list(&self) -> Result<Vec<Container>> {
        let mut ids = names(&self.0)?;
        ids.sort();
        ids.iter().filter_map(|id| self.get(id).transpose()).collect()
    }
}

impl Container {
    pub fn save(&self) -> Result<()> {
        write_whole(&self.folder.join(STATE), &serde_json::to_vec(self)?)
    }

    pub fn home(&self) -> Result<Home> {
        Ok(Home::at(&self.home)?)
    }

    /// It has stopped only once its stand-in has, and so once all of its output is written.
    pub fn status(&self) -> Result<Status> {
        if !self.stand_in.is_alive() {
            return Ok(Status::Stopped);
        }
        if self.folder.join(START_SOCKET).exists() {
            return Ok(Status::Created);
        }
        match client::find(&self.home()?, self.compartment.as_str()) {
            Ok(record) if record.state.status == state::Status::Paused => Ok(Status::Paused),
            Err(error) if !error.is_no_such_compartment() => Err(error.into()),
            _ => Ok(Status::Running),
        }
    }

    pub fn run_hook(&self, hook: &Hook, status: Status) -> Result<()> {
        hook.run(&describe::of(self, status), &self.bundle, &self.folder)
    }

    pub fn add_exec(&self, HostProcess { pid, started }: HostProcess) -> Result<()> {
        let folder = self.folder.join("execs");
        fs::create_dir_all(&folder)?;
        self.execs()?;
        Ok(fs::write(folder.join(format!("{pid}-{started}")), "")?)
    }

    /// The stand-ins of further processes. Those that have ended are forgotten.
    pub fn execs(&self) -> Result<Vec<HostProcess>> {
        let folder = self.folder.join("execs");
        let alive = |name: &String| {
            let (pid, started) = name.split_once('-')?;
            let process = HostProcess { pid: pid.parse().ok()?, started: started.parse().ok()? };
            if !process.is_alive() {
                let _ = fs::remove_file(folder.join(name));
                return None;
            }
            Some(process)
        };
        Ok(names(&folder)?.iter().filter_map(alive).collect())
    }
}

fn names(folder: &Path) -> Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => Ok((entries.with_context(|| format!("cannot list {folder:?}"))?.flatten())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect()),
    }
}

/// A reader never sees a part.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("new");
    (fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path)))
        .with_context(|| format!("cannot write {path:?}"))
}

/// A socket's address holds 107 bytes, so it goes through an open folder.
pub fn at_socket<T>(path: &Path, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    let folder = File::open(folder)?;
    act(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
}
