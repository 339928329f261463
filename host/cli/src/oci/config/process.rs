//! `process`, of a bundle or of an `exec`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bulkhead_images::resolve_user;
use bulkhead_node::state::{self, Environment, Spec, Text};
use serde::Deserialize;

use super::Rest;
use crate::oci::root;
use crate::run::capabilities;

/// Docker's, which is the most that a compartment has.
pub const DEFAULT_CAPABILITIES: u64 = 0xa804_25fb;

const UMASK: u32 = 0o022;
const UNLIMITED: u64 = u64::MAX;

/// The soft and hard limits that every process starts with. Those not listed have none.
const LIMITS: [(&str, [u64; 2]); 8] = [
    ("RLIMIT_CORE", [0, UNLIMITED]),
    ("RLIMIT_MEMLOCK", [8 << 20; 2]),
    ("RLIMIT_MSGQUEUE", [819_200; 2]),
    ("RLIMIT_NICE", [0; 2]),
    ("RLIMIT_NOFILE", [1 << 20; 2]),
    ("RLIMIT_RTPRIO", [0; 2]),
    ("RLIMIT_SIGPENDING", [32_768; 2]),
    ("RLIMIT_STACK", [8 << 20, UNLIMITED]),
];

/// These tell the host's kernel how to treat a process of its own.
const MOOT: [&str; 3] = ["apparmorProfile", "selinuxLabel", "oomScoreAdj"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Process {
    pub terminal: bool,
    pub console_size: Option<ConsoleSize>,
    pub user: User,
    pub args: Vec<String>,
    pub env: Vec<String>,
    pub cwd: PathBuf,
    pub capabilities: Option<Capabilities>,
    pub rlimits: Vec<Limit>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Clone, Copy, Deserialize)]
pub struct ConsoleSize {
    pub height: u16,
    pub width: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    umask: Option<u32>,
    additional_gids: Vec<u32>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capabilities {
    bounding: Vec<String>,
    effective: Vec<String>,
    permitted: Vec<String>,
    inheritable: Vec<String>,
    ambient: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    #[serde(rename = "type")]
    name: String,
    soft: u64,
    hard: u64,
}

impl Process {
    /// `spec` has the compartment's mounts and limits.
    pub fn translate(&self, spec: &Spec) -> Result<state::Process> {
        let Self { user, cwd, .. } = self;
        self.rest.refuse("process.", &MOOT)?;
        // The name is for Windows.
        user.rest.refuse("process.user.", &["username"])?;
        ensure!(!self.args.is_empty(), "process.args is empty");
        ensure!(cwd.is_absolute(), "process.cwd {cwd:?} needs to be an absolute path");
        let umask = user.umask.unwrap_or(UMASK);
        ensure!(umask == UMASK, "process.user.umask {umask:03o} is not supported; {UMASK:03o} is");
        self.rlimits.iter().try_for_each(|limit| limit.check(spec))?;

        let mut environment = Environment::default();
        for entry in &self.env {
            let pair = entry.split_once('=').filter(|(name, _)| !name.is_empty());
            let (name, value) =
                pair.with_context(|| format!("process.env has {entry:?}, and not NAME=value"))?;
            environment.set(name, Some(value));
        }
        let mut process = state::Process {
            arguments: self.args.iter().map(Text::new).collect(),
            environment,
            working_directory: Text::new(cwd),
            interactive: true,
            terminal: self.terminal,
            ..state::Process::default()
        };
        let name = format!("{}:{}", user.uid, user.gid);
        process.run_as(&name, resolve_user(&root::accounts(spec).unwrap_or_default(), "", &name)?);
        process.groups = user.additional_gids.clone();
        Ok(process)
    }

    /// `execve` gives root its bounding set and anyone else the ambient one, so those two decide.
    pub fn dropped_capabilities(&self) -> Result<Option<u64>> {
        let Some(sets) = &self.capabilities else { return Ok(None) };
        let Capabilities { bounding, effective, permitted, inheritable, ambient } = sets;
        let bits = |names: &Vec<String>| {
            names.iter().try_fold(0, |all, name| {
                let one = capabilities::parse(name).with_context(|| format!("{name:?}"))?;
                anyhow::Ok(all | one)
            })
        };
        for set in [bounding, effective, permitted, inheritable, ambient] {
            let beyond = bits(set)? & !DEFAULT_CAPABILITIES;
            ensure!(
                beyond == 0,
                "privileged containers, and capabilities beyond Docker's default set, are not \
                 supported: {}",
                capabilities::names(beyond).join(", ")
            );
        }
        ensure!(
            ambient.is_empty() || self.user.uid == 0,
            "process.capabilities.ambient is not supported for a user other than root"
        );
        Ok(Some(DEFAULT_CAPABILITIES & !bits(bounding)?))
    }
}

impl Limit {
    /// A launch cannot set limits, so only those that hold anyway are accepted.
    fn check(&self, spec: &Spec) -> Result<()> {
        let Self { name, soft, hard } = self;
        let fixed =
            LIMITS.iter().find(|(known, _)| known == name).map_or([UNLIMITED; 2], |it| it.1);
        let is_out_of_reach = name == "RLIMIT_NPROC" && (1..=*soft).contains(&spec.limits.threads);
        ensure!(
            [*soft, *hard] == fixed || is_out_of_reach,
            "process.rlimits: {name} of {soft}:{hard} is not supported; leave it out, and have \
             the program set it"
        );
        Ok(())
    }
}
