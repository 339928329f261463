//! Merges the command line with the image's configuration, as Docker does.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bulkhead_abi::control::MAX_LAUNCH;
use bulkhead_abi::launch::{Launch, LaunchFlags};
use bulkhead_images::{Config, User};
use rustix::rand::{GetRandomFlags, getrandom};
use zerocopy::IntoBytes;

use super::Options;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A compartment's first process.
pub struct Process {
    /// Never empty.
    pub arguments: Vec<OsString>,
    pub working_directory: OsString,
    environment: Environment,
    host_name: String,
    user: User,
    flags: LaunchFlags,
}

impl Process {
    /// `inherit` looks a variable up in the caller's environment.
    pub fn new(
        options: &Options,
        config: &Config,
        user: User,
        inherit: impl Fn(&OsStr) -> Option<OsString>,
    ) -> Result<Self> {
        let host_name: String = random::<6>()?.iter().map(|byte| format!("{byte:02x}")).collect();

        let mut environment = Environment::default();
        environment.set("PATH".as_ref(), Some(DEFAULT_PATH.into()));
        environment.set("HOSTNAME".as_ref(), Some(host_name.clone().into()));
        for (name, value) in config.env.iter().map(|entry| split(entry.as_ref())) {
            environment.set(name, value);
        }
        for entry in &options.env {
            let (name, value) = split(entry);
            ensure!(!name.is_empty(), "the variable {entry:?} has no name; write NAME=VALUE");
            environment.set(name, value.or_else(|| inherit(name)));
        }
        if environment.get("HOME").is_none_or(OsStr::is_empty) {
            let home = if user.home.is_empty() { "/" } else { &user.home };
            environment.set("HOME".as_ref(), Some(home.into()));
        }

        let mut flags = LaunchFlags::empty();
        flags.set(LaunchFlags::INTERACTIVE, options.interactive);
        flags.set(LaunchFlags::TRACE, options.trace);
        let arguments = arguments(options, config)?;
        let working_directory = working_directory(options, config)?;
        Ok(Self { arguments, working_directory, environment, host_name, user, flags })
    }

    /// A [`Launch`] and what follows it.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let launch = Launch {
            seed: random()?,
            flags: self.flags,
            uid: self.user.uid,
            gid: self.user.gid,
            group_count: self.user.groups.len() as u32,
            argument_count: self.arguments.len() as u32,
            environment_count: self.environment.0.len() as u32,
            ..Launch::default()
        };
        let mut bytes = [launch.as_bytes(), self.user.groups.as_bytes()].concat();
        let places = [self.host_name.clone().into(), self.working_directory.clone()];
        for string in places.into_iter().chain(self.arguments.clone()).chain(self.variables()) {
            ensure!(
                !string.as_bytes().contains(&0),
                "the image's configuration has a NUL in {string:?}; rebuild the image"
            );
            bytes.extend(string.as_bytes());
            bytes.push(0);
        }
        ensure!(
            bytes.len() <= MAX_LAUNCH,
            "the arguments and variables take {} bytes, and the limit is {MAX_LAUNCH}",
            bytes.len()
        );
        Ok(bytes)
    }

    fn variables(&self) -> impl Iterator<Item = OsString> {
        (self.environment.0.iter()).map(|(name, value)| [&**name, value].join("=".as_ref()))
    }
}

fn arguments(options: &Options, config: &Config) -> Result<Vec<OsString>> {
    let mut arguments: Vec<OsString> = match &options.entrypoint {
        Some(program) => vec![program.clone()],
        None => config.entrypoint.iter().map(OsString::from).collect(),
    };
    if arguments == [""] {
        arguments.clear();
    }
    match &options.image_and_command[1..] {
        [] if options.entrypoint.is_none() => arguments.extend(config.cmd.iter().map(Into::into)),
        command => arguments.extend_from_slice(command),
    }
    ensure!(!arguments.is_empty(), "no command specified; give one after the image's name");
    Ok(arguments)
}

fn working_directory(options: &Options, config: &Config) -> Result<OsString> {
    let Some(folder) = options.workdir.as_ref().filter(|folder| !folder.is_empty()) else {
        return Ok(Path::new("/").join(&config.working_dir).into());
    };
    ensure!(
        Path::new(folder).is_absolute(),
        "the working directory {folder:?} is invalid: it needs to be an absolute path"
    );
    Ok(folder.clone())
}

/// Variables in the order in which they were first set.
#[derive(Default)]
struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| &**value)
    }

    /// No value unsets it.
    fn set(&mut self, name: &OsStr, value: Option<OsString>) {
        match (self.0.iter().position(|(known, _)| known == name), value) {
            (Some(index), Some(value)) => self.0[index].1 = value,
            (Some(index), None) => _ = self.0.remove(index),
            (None, Some(value)) => self.0.push((name.to_owned(), value)),
            (None, None) => {}
        }
    }
}

fn split(entry: &OsStr) -> (&OsStr, Option<OsString>) {
    let mut parts = entry.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next().map(OsStr::to_owned))
}

/// Up to 256 bytes always come whole.
fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom(&mut bytes, GetRandomFlags::empty()).context("cannot get random numbers")?;
    Ok(bytes)
}

#[cfg(test)]
mod tests;
