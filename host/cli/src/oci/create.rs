//! `create` and `run`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bulkhead_bundle::config::{self, Config, Place};
use bulkhead_bundle::node::await_node;
use bulkhead_bundle::{mount_points, namespace, root, rootfs};
use bulkhead_node::home::Home;
use bulkhead_node::state::{Id, now};

use super::container::{Container, Containers, START_SOCKET, Status, VERSION};
use super::control;
use super::launch::{self, StandIn};
use super::log::Log;
use super::stand_in::{Plan, Role};

#[derive(clap::Args)]
pub struct Options {
    /// The folder with config.json
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    bundle: PathBuf,
    #[command(flatten)]
    launch: launch::Flags,
    /// Accepted, since no root of the host's is changed either way
    #[arg(long)]
    no_pivot: bool,
    /// Accepted, since a compartment reaches no keyring of the host's
    #[arg(long)]
    no_new_keyring: bool,
    id: String,
}

pub fn create(all: &Containers, log: &Log, options: &Options, detach: bool) -> Result<StandIn> {
    let folder = all.claim(&options.id)?;
    fill(folder, options, detach).inspect_err(|_| {
        control::delete(all, log, &options.id, true).unwrap_or_else(|error| log.warn(&error))
    })
}

/// Returns the exit code.
pub fn run(all: &Containers, log: &Log, options: &Options, detach: bool) -> Result<u8> {
    let stand_in = create(all, log, options, detach)?;
    let code = match all.find(&options.id).and_then(|container| control::start(&container, log)) {
        Ok(()) if detach => return Ok(0),
        started => started.and_then(|()| stand_in.wait()),
    };
    control::delete(all, log, &options.id, true).unwrap_or_else(|error| log.warn(&error));
    code
}

fn fill(folder: PathBuf, options: &Options, detach: bool) -> Result<StandIn> {
    let bundle = (fs::canonicalize(&options.bundle))
        .with_context(|| format!("cannot use the bundle {:?}", options.bundle))?;
    let config: Config = config::read(&bundle.join("config.json"))?;
    options.launch.check(&config.process, detach)?;
    let (compartment, rootfs) = (Id::random()?, config.rootfs(&bundle)?);
    let mut spec = config.spec(&compartment, &bundle, &rootfs, Place::Alone)?;
    let joined = config.linux.network_namespace();
    joined.map_or(Ok(()), namespace::check_not_ours)?;
    root::check_program(&spec)?;
    mount_points::make(&spec)?;

    let home = Home::from_environment()?;
    let as_on_host = spec.clone();
    rootfs::choose(&home, &rootfs, &mut spec)?;
    await_node(&home, &mut spec)?;

    // Callers set up the network namespace of the pid that they are given, and so that must never
    // be the host's. One who is not root, and has no hook, has no way to.
    let own_network =
        rustix::process::geteuid().is_root() || config.hooks.at_creation().next().is_some();
    let joined = joined.map(PathBuf::from);
    let role = Role::First { socket: folder.join(START_SOCKET), joined, own_network };
    let plan = Plan { home: home.path().into(), compartment, spec, role };
    let stand_in = options.launch.launch(&plan, &config.process, own_network)?;
    let container = Container {
        version: VERSION,
        id: options.id.clone(),
        folder,
        bundle,
        rootfs,
        created: now(),
        annotations: config.annotations,
        hooks: config.hooks,
        stand_in: stand_in.process,
        home: plan.home,
        compartment: plan.compartment,
        spec: as_on_host,
    };
    container.save().inspect_err(|_| _ = stand_in.process.signal(rustix::process::Signal::KILL))?;
    container
        .hooks
        .at_creation()
        .try_for_each(|hook| container.run_hook(hook, Status::Creating))?;
    Ok(stand_in)
}
