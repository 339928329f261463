//! Merges the command line with the image's configuration, as Docker does.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bulkhead_abi::launch::LaunchFlags;
use bulkhead_images::{Config, User};
use bulkhead_node::state::{Environment, Id, Process, Restart, Spec, Text};

use super::options::{Options, ProcessFlags};
use super::pod::Belonging;
use super::{env_file, tmpfs};
use crate::signal;

impl Options {
    pub fn image_name(&self) -> String {
        self.image_and_command[0].to_string_lossy().into_owned()
    }

    /// `account` looks a user up in the image.
    pub fn spec(
        &self,
        id: &Id,
        Belonging { pod, host_name }: Belonging,
        image: String,
        config: &Config,
        account: impl FnOnce(&str) -> Result<User>,
    ) -> Result<Spec> {
        ensure!(
            !self.rm || self.restart == Restart::No,
            "--restart and --rm conflict: a compartment that is removed cannot start again"
        );
        tmpfs::check_distinct(&self.tmpfs)?;
        let host_name =
            host_name.or(self.hostname.clone()).unwrap_or_else(|| id.short().to_owned());
        let mut process = Process {
            arguments: self.arguments(config)?,
            environment: Environment::of_image(config, &host_name),
            working_directory: Text::new(Path::new("/").join(&config.working_dir)),
            ..Process::default()
        };
        self.process.apply(&mut process)?;
        let user = self.process.user().unwrap_or(&config.user);
        process.run_as(user, account(user)?);

        let stop_signal = Some(&config.stop_signal).filter(|name| !name.is_empty());
        let stop_signal = stop_signal.map(|name| signal::parse(name)).transpose();
        let spec = Spec {
            image,
            image_name: self.image_name(),
            process,
            entrypoint_length: self.entrypoint(config).len(),
            host_name,
            read_only: self.read_only,
            init: self.init,
            tmpfs: self.tmpfs.clone(),
            mounts: self.storage.mounts(&self.tmpfs)?,
            spill: self.storage.spill(),
            shm_size: self.shm_size.unwrap_or_default(),
            dropped_capabilities: self.cap_drop.iter().fold(0, |all, one| all | one),
            limits: self.limits.settle()?,
            budget: self.budget.clone(),
            network: self.network.settle()?,
            pod,
            overlay: None,
            dies_whole: false,
            timeout: self.timeout.filter(|time| !time.is_zero()),
            restart: self.restart,
            stop_signal: stop_signal.context("the image's StopSignal is invalid")?,
            log_limit: self.log_opt,
            keep: !self.rm,
        };
        // What cannot be launched is refused before a node is started for it.
        spec.launch(LaunchFlags::empty(), 0, Default::default())?;
        Ok(spec)
    }

    fn entrypoint(&self, config: &Config) -> Vec<OsString> {
        let words: Vec<OsString> = match &self.entrypoint {
            Some(program) => vec![program.clone()],
            None => config.entrypoint.iter().map(OsString::from).collect(),
        };
        if words == [""] { Vec::new() } else { words }
    }

    fn arguments(&self, config: &Config) -> Result<Vec<Text>> {
        let mut arguments = self.entrypoint(config);
        match &self.image_and_command[1..] {
            [] if self.entrypoint.is_none() => arguments.extend(config.cmd.iter().map(Into::into)),
            command => arguments.extend_from_slice(command),
        }
        ensure!(!arguments.is_empty(), "no command specified; give one after the image's name");
        Ok(arguments.iter().map(Text::new).collect())
    }
}

impl ProcessFlags {
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref().filter(|user| !user.is_empty())
    }

    /// Applies all but the user.
    pub fn apply(&self, process: &mut Process) -> Result<()> {
        (process.interactive, process.terminal) = (self.interactive, self.tty);
        process.trace = self.trace;
        if self.tty && process.environment.get("TERM").is_none() {
            process.environment.set("TERM", Some("xterm"));
        }
        for (name, value) in env_file::gather(&self.env_file, &self.env)? {
            process.default_home &= name != b"HOME";
            process.environment.set(name, value);
        }
        if let Some(folder) = self.workdir.as_ref().filter(|folder| !folder.is_empty()) {
            ensure!(
                Path::new(folder).is_absolute(),
                "the working directory {folder:?} is invalid: it needs to be an absolute path"
            );
            process.working_directory = Text::new(folder);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
