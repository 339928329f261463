//! What a compartment was asked to be. None of it changes after `run`.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_abi::control;
use bulkhead_images::{StoredImage, User};
use serde::{Deserialize, Serialize, Serializer};

use super::network::Access;
use super::{Environment, Mount, Overlay, Pod, Spill};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    /// The image's ID, and what the user called it.
    pub image: String,
    pub image_name: String,
    #[serde(default)]
    pub overlay: Option<Overlay>,
    pub process: Process,
    /// How many of the arguments are the entrypoint's.
    pub entrypoint_length: usize,
    pub host_name: String,
    pub read_only: bool,
    pub init: bool,
    pub tmpfs: Vec<Tmpfs>,
    /// None comes before one that it lies beneath.
    #[serde(default)]
    pub mounts: Vec<Mount>,
    #[serde(default)]
    pub spill: Spill,
    pub shm_size: u64,
    pub dropped_capabilities: u64,
    pub limits: Limits,
    /// All of its processes are killed when one is for want of memory.
    #[serde(default)]
    pub dies_whole: bool,
    pub budget: Option<String>,
    pub network: Option<Access>,
    #[serde(default)]
    pub pod: Option<Pod>,
    pub timeout: Option<Duration>,
    pub restart: Restart,
    /// `None` means `SIGTERM`.
    pub stop_signal: Option<u8>,
    /// `None` means the default.
    pub log_limit: Option<u64>,
    /// Whether it outlives its end. If not, nothing of it ever reaches the disk.
    pub keep: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// Never empty.
    pub arguments: Vec<Text>,
    pub environment: Environment,
    pub working_directory: Text,
    /// As it was given.
    pub user: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// Whether `HOME` comes from the user's account, and so follows a change of user.
    pub default_home: bool,
    pub interactive: bool,
    pub terminal: bool,
    pub trace: bool,
    /// `None` for 022.
    #[serde(default)]
    pub umask: Option<u32>,
    #[serde(default)]
    pub no_new_privileges: bool,
    /// Each is a resource's number, its soft limit and its hard one.
    #[serde(default)]
    pub resource_limits: Vec<[u64; 3]>,
    /// A seccomp filter to start under: each word is a `struct sock_filter`.
    #[serde(default)]
    pub filter: Vec<u64>,
}

/// As in [`bulkhead_abi::launch::Tmpfs`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tmpfs {
    pub path: String,
    pub size: u64,
    pub mode: u32,
    pub flags: u32,
    pub uid: u32,
    pub gid: u32,
}

/// As in [`control::Limits`]: zero means the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub memory: u64,
    pub reservation: u64,
    pub threads: u64,
    pub cpus: u64,
    pub quota: u64,
    #[serde(default)]
    pub shares: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    #[default]
    No,
    /// At most that many times, or with zero, any number.
    OnFailure(u32),
    Always,
    UnlessStopped,
}

impl Spec {
    /// What `run --rm --entrypoint "" -w / IMAGE COMMAND...` asks for.
    pub fn plain(image: &StoredImage, command: &[impl AsRef<OsStr>]) -> Result<Self> {
        let host_name = "bulkhead".to_owned();
        let mut process = Process {
            arguments: command.iter().map(Text::new).collect(),
            environment: Environment::of_image(image.config(), &host_name),
            working_directory: Text::new("/"),
            ..Process::default()
        };
        process.run_as(&image.config().user, image.user(&image.config().user)?);
        let (image, image_name) = (image.id().to_string(), image.id().short());
        Ok(Self { image, image_name, process, host_name, ..Self::default() })
    }
}

impl Process {
    /// Comes after the variables have been set, since it fills in a missing `HOME`.
    pub fn run_as(&mut self, name: &str, user: User) {
        self.default_home |= self.environment.get("HOME").is_none_or(<[u8]>::is_empty);
        if self.default_home {
            let home = if user.home.is_empty() { "/" } else { &user.home };
            self.environment.set("HOME", Some(home));
        }
        (self.user, self.uid, self.gid) = (name.to_owned(), user.uid, user.gid);
        self.groups = user.groups;
    }
}

impl Limits {
    pub fn check_against(&self, node_cpus: u32) -> Result<()> {
        if let Some(highest) = self.cpus.checked_ilog2() {
            let last = node_cpus.saturating_sub(1);
            ensure!(
                highest <= last,
                "--cpuset-cpus names CPU {highest}, but the node's CPUs are 0 to {last}"
            );
        }
        ensure!(
            self.quota <= u64::from(node_cpus) * 1000,
            "the range of --cpus is from 0.01 to {node_cpus}, which is all that the node has"
        );
        Ok(())
    }
}

impl From<Limits> for control::Limits {
    fn from(Limits { memory, reservation, threads, cpus, quota, shares }: Limits) -> Self {
        Self { memory, reservation, threads, cpus, quota, shares }
    }
}

/// Any bytes. In JSON it is a string if it can be, and otherwise an array of numbers.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Text(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl Text {
    pub fn new(text: impl AsRef<OsStr>) -> Self {
        Self(text.as_ref().as_bytes().to_vec())
    }

    pub fn lossy(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.serialize_bytes(&self.0),
        }
    }
}

/// Quoted and escaped.
impl fmt::Debug for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        OsStr::from_bytes(&self.0).fmt(formatter)
    }
}
