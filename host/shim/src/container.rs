//! A task of containerd's: a bundle, the compartment that it becomes, and its processes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail, ensure};
use bulkhead_bundle::config::{self, Config, Place};
use bulkhead_bundle::hooks::Hook;
use bulkhead_bundle::node::await_node;
use bulkhead_bundle::{mount_points, namespace, root};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Action, Attach, Job, Measurement, Reply, Request};
use bulkhead_node::state::network::Access;
use bulkhead_node::state::{Id, Spec};
use containerd_shim::Error;
use containerd_shim::api::CreateTaskRequest;
use serde_json::json;

use crate::events::Events;
use crate::process::{Ending, Label, Process, Status};
use crate::rootfs;
use crate::stand_in::StandIn;
use crate::streams::Names;

/// A file in the bundle with the compartment's ID, for whoever clears up after a shim that died.
const NOTE: &str = "compartment";

pub struct Container {
    pub bundle: PathBuf,
    pub first: Arc<Process>,
    pub is_paused: AtomicBool,
    config: Config,
    home: Home,
    compartment: Id,
    /// With the root as a host folder, where a further process's user is looked up.
    as_on_host: Spec,
    further: Mutex<HashMap<String, Arc<Process>>>,
    events: Events,
    stand_in: StandIn,
}

impl Container {
    /// `find` gives the shim's other containers by name. The caller clears up after a failure.
    pub fn create(
        request: &CreateTaskRequest,
        events: &Events,
        find: impl Fn(&str) -> Result<Arc<Self>>,
    ) -> Result<Self> {
        ensure!(request.checkpoint.is_empty(), "restoring a checkpoint is not supported");
        let bundle = PathBuf::from(&request.bundle);
        let config: Config = config::read(&bundle.join("config.json"))?;
        let place = match config.sandbox() {
            None => Place::Alone,
            Some(head) if head == request.id => Place::Head,
            Some(head) => find(head)?.place_within(),
        };
        rootfs::mount_all(&request.rootfs, &bundle)?;
        let (compartment, rootfs) = (Id::random()?, config.rootfs(&bundle)?);
        let as_on_host = config.spec(&compartment, &bundle, &rootfs, place)?;
        let joined = config.linux.network_namespace();
        joined.map_or(Ok(()), namespace::check_not_ours)?;
        root::check_program(&as_on_host)?;
        mount_points::make(&as_on_host)?;

        let (home, mut spec) = (Home::from_environment()?, as_on_host.clone());
        bulkhead_bundle::rootfs::choose(&home, &rootfs, &mut spec)?;
        await_node(&home, &mut spec)?;
        fs::write(bundle.join(NOTE), compartment.as_str())?;

        let stand_in = StandIn::start(joined)?;
        let CreateTaskRequest { id, stdin, stdout, stderr, terminal, .. } = request.clone();
        let label = Label { container: id, exec: String::new(), pid: stand_in.pid };
        let names = Names { stdin, stdout, stderr, terminal };
        let container = Self {
            bundle,
            first: Process::new(label, names, spec, events.clone())?,
            is_paused: false.into(),
            config,
            home,
            compartment,
            as_on_host,
            further: Mutex::default(),
            events: events.clone(),
            stand_in,
        };
        let hooks = &container.config.hooks;
        (hooks.at_creation().try_for_each(|hook| container.run_hook(hook, "creating")))
            .inspect_err(|_| container.try_hooks(&hooks.poststop, "stopped"))?;
        Ok(container)
    }

    fn place_within(&self) -> Place {
        Place::Member { head: self.compartment.clone(), pid: self.pid() }
    }

    pub fn pid(&self) -> u32 {
        self.stand_in.pid
    }

    fn further(&self) -> MutexGuard<'_, HashMap<String, Arc<Process>>> {
        self.further.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first has an empty name.
    pub fn process(&self, exec: &str) -> Result<Arc<Process>> {
        match self.further().get(exec) {
            Some(process) => Ok(process.clone()),
            None if exec.is_empty() => Ok(self.first.clone()),
            None => bail!(Error::NotFoundError(format!("process does not exist: {exec}"))),
        }
    }

    fn check_running(&self) -> Result<()> {
        let status = match self.first.status() {
            Status::Running if !self.is_paused.load(Relaxed) => return Ok(()),
            Status::Running => "paused",
            Status::Created => "created",
            Status::Stopped(_) => "stopped",
        };
        bail!(Error::FailedPreconditionError(format!("cannot exec in a {status} container")))
    }

    /// `description` is as `process` in `config.json`.
    pub fn add_process(&self, exec: &str, description: &[u8], names: Names) -> Result<()> {
        self.check_running()?;
        let spec = config::parse::<config::Process>(description)?.beside(&self.as_on_host)?;
        let label = Label { exec: exec.to_owned(), ..self.first.label.clone() };
        let process = Process::new(label, names, spec, self.events.clone())?;
        let mut further = self.further();
        ensure!(!exec.is_empty() && !further.contains_key(exec), "process {exec:?} already exists");
        further.insert(exec.to_owned(), process);
        Ok(())
    }

    pub fn start(&self, exec: &str) -> Result<()> {
        let (process, id) = (self.process(exec)?, self.compartment.clone());
        let spec = &process.spec;
        if !exec.is_empty() {
            return process.start(&self.home, |size| {
                self.check_running()?;
                let launch = spec.launch_beside(&spec.process, size)?;
                Ok(Request::Job { id, job: Job::Execute { launch, detach: false } })
            });
        }
        process.start(&self.home, |terminal_size| {
            let mut spec = Box::new(spec.clone());
            // A client may have set the namespace up since the creation.
            if spec.head().is_none() {
                let joined = self.config.linux.network_namespace().map(PathBuf::from);
                spec.network = Access::joining(joined.unwrap_or(namespace::of(self.pid())))?;
            }
            let attach = Some(Attach { terminal_size, announce: true });
            Ok(Request::Run { id, name: None, spec, attach })
        })?;
        self.try_hooks(&self.config.hooks.poststart, "running");
        Ok(())
    }

    pub fn set_paused(&self, paused: bool) -> Result<()> {
        let action = if paused { Action::Pause } else { Action::Resume };
        client::act(&self.home, self.compartment.as_str(), action)?;
        self.is_paused.store(paused, Relaxed);
        Ok(())
    }

    /// All is zero unless it runs.
    pub fn measure(&self) -> Result<Measurement> {
        match act(&self.home, self.compartment.as_str(), Action::Measure)?.pop() {
            Some(Reply::Measurement(measurement)) => Ok(measurement),
            _ => Ok(Measurement::default()),
        }
    }

    /// With the first process, the container goes.
    pub fn delete(&self, exec: &str) -> Result<Ending> {
        let ending = self.process(exec)?.delete()?;
        if exec.is_empty() {
            clear_up(&self.bundle)?;
            self.try_hooks(&self.config.hooks.poststop, "stopped");
        }
        self.further().remove(exec);
        Ok(ending)
    }

    fn run_hook(&self, hook: &Hook, status: &str) -> Result<()> {
        let state = json!({
            "ociVersion": config::OCI_VERSION,
            "id": self.first.label.container,
            "pid": if status == "stopped" { 0 } else { self.pid() },
            "status": status,
            "bundle": self.bundle.to_string_lossy(),
            "annotations": self.config.annotations,
        });
        hook.run(&state, &self.bundle, &self.bundle)
    }

    /// The specification makes the failure of these a warning.
    fn try_hooks(&self, hooks: &[Hook], status: &str) {
        for hook in hooks {
            self.run_hook(hook, status).unwrap_or_else(|error| log::warn!("{error:#}"));
        }
    }
}

/// The answer is empty if the compartment is not there.
fn act(home: &Home, compartment: &str, action: Action) -> Result<Vec<Reply>> {
    match client::act(home, compartment, action) {
        Err(error) if error.is_no_such_compartment() => Ok(Vec::new()),
        replies => Ok(replies?),
    }
}

/// Unmounts a bundle's root, once its compartment has written its changes there and gone.
pub fn clear_up(bundle: &Path) -> Result<()> {
    if let Ok(compartment) = fs::read_to_string(bundle.join(NOTE))
        && !compartment.is_empty()
    {
        act(&Home::from_environment()?, &compartment, Action::Remove { force: true })?;
    }
    rootfs::unmount_all(bundle)
}
