//! `process`, of a bundle or of an `exec`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bulkhead_images::resolve_user;
use bulkhead_node::state::{self, Environment, Spec, Text};
use serde::Deserialize;

use super::Rest;
use crate::notation::capabilities;
use crate::root;

/// Docker's, which is the most that a compartment has.
pub const DEFAULT_CAPABILITIES: u64 = 0xa804_25fb;

const UNLIMITED: u64 = u64::MAX;
const MOST_FILES: u64 = 1 << 20;

/// In the order of their numbers.
const RESOURCES: &str = "CPU FSIZE DATA STACK CORE RSS NPROC NOFILE MEMLOCK AS LOCKS SIGPENDING \
                         MSGQUEUE NICE RTPRIO RTTIME";
/// A launch cannot set the first, and the others are not enforced.
const UNSUPPORTED: [&str; 3] = ["RLIMIT_CPU", "RLIMIT_LOCKS", "RLIMIT_RTTIME"];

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
    pub no_new_privileges: bool,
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
    /// The spec of a further process in the compartment of `first`.
    pub fn beside(&self, first: &Spec) -> Result<Spec> {
        let dropped_capabilities =
            self.dropped_capabilities()?.unwrap_or(first.dropped_capabilities);
        Ok(Spec { process: self.translate(first)?, dropped_capabilities, ..first.clone() })
    }

    /// `spec` has the compartment's mounts and its filter.
    pub(super) fn translate(&self, spec: &Spec) -> Result<state::Process> {
        let Self { user, cwd, .. } = self;
        self.rest.refuse("process.", &MOOT)?;
        // The name is for Windows.
        user.rest.refuse("process.user.", &["username"])?;
        ensure!(!self.args.is_empty(), "process.args is empty");
        ensure!(cwd.is_absolute(), "process.cwd {cwd:?} needs to be an absolute path");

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
            umask: user.umask,
            no_new_privileges: self.no_new_privileges,
            resource_limits: self.rlimits.iter().map(Limit::translate).collect::<Result<_>>()?,
            filter: spec.process.filter.clone(),
            ..state::Process::default()
        };
        let name = format!("{}:{}", user.uid, user.gid);
        process.run_as(&name, resolve_user(&root::accounts(spec).unwrap_or_default(), "", &name)?);
        process.groups = user.additional_gids.clone();
        Ok(process)
    }

    /// `execve` gives root its bounding set and anyone else the ambient one, so those two decide.
    pub(super) fn dropped_capabilities(&self) -> Result<Option<u64>> {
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
    fn translate(&self) -> Result<[u64; 3]> {
        let &Self { ref name, soft, hard } = self;
        let number = RESOURCES.split(' ').position(|it| name.strip_prefix("RLIMIT_") == Some(it));
        let number = number.with_context(|| format!("process.rlimits: {name:?} is unknown"))?;
        ensure!(soft <= hard, "process.rlimits: the soft {name} is above the hard one");
        ensure!(
            soft == UNLIMITED || !UNSUPPORTED.contains(&name.as_str()),
            "process.rlimits: {name} is not supported"
        );
        ensure!(
            name != "RLIMIT_NOFILE" || hard <= MOST_FILES,
            "process.rlimits: {name} is {hard}, and can be at most {MOST_FILES}"
        );
        Ok([number as u64, soft, hard])
    }
}
