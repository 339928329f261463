//! `containerd-shim-bulkhead-v2`. One process serves a container, or all those of a pod.
//!
//! Each workload is a connection to the node's daemon, so it dies when the shim does.

#![forbid(unsafe_code)]

mod container;
mod events;
mod metrics;
mod process;
mod rootfs;
mod service;
mod stand_in;
mod streams;

use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use bulkhead_bundle::config::{self, Config};
use bulkhead_node::spawn;
use bulkhead_node::state::Exit;
use containerd_shim::api::DeleteResponse;
use containerd_shim::publisher::RemotePublisher;
use containerd_shim::util::{timestamp, write_address};
use containerd_shim::{Error, ExitSignal, Flags, Shim, StartOpts, socket_address};

use self::events::Events;
use self::service::Service;

pub const NAME: &str = "containerd-shim-bulkhead-v2";
const RUNTIME: &str = "io.containerd.bulkhead.v2";

pub fn main() -> ExitCode {
    if env::args_os().nth(1).is_none_or(|flag| flag == "-v" || flag == "--version") {
        println!(
            "{NAME} version {}. containerd starts it, for {RUNTIME}",
            env!("CARGO_PKG_VERSION")
        );
        return ExitCode::SUCCESS;
    }
    // The only children are hooks, loggers and the node's daemon, and each is waited for by name.
    let settings =
        containerd_shim::Config { no_reaper: true, no_sub_reaper: true, ..Default::default() };
    containerd_shim::run::<Life>(RUNTIME, Some(settings));
    ExitCode::SUCCESS
}

/// containerd runs the program with `start` for each container, and with `delete` if it has died.
struct Life {
    namespace: String,
    bundle: PathBuf,
    socket: String,
    ended: Arc<ExitSignal>,
}

impl Shim for Life {
    type T = Service;

    fn new(_: &str, flags: &Flags, _: &mut containerd_shim::Config) -> Self {
        let bundle = env::current_dir().unwrap_or_default().join(&flags.bundle);
        let (namespace, socket) = (flags.namespace.clone(), flags.socket.clone());
        Self { namespace, bundle, socket, ended: Arc::default() }
    }

    fn start_shim(&mut self, options: StartOpts) -> containerd_shim::Result<String> {
        let address = find_or_start(&options, &self.bundle).map_err(in_words)?;
        write_address(&address)?;
        Ok(address)
    }

    fn delete_shim(&mut self) -> containerd_shim::Result<DeleteResponse> {
        container::clear_up(&self.bundle).map_err(in_words)?;
        let (exit_status, exited_at) = (Exit::KILLED.into(), Some(timestamp()?).into());
        Ok(DeleteResponse { exit_status, exited_at, ..Default::default() })
    }

    fn wait(&mut self) {
        self.ended.wait();
    }

    fn create_task_service(&self, publisher: RemotePublisher) -> Service {
        let (socket, ended) = (socket_path(&self.socket).to_owned(), self.ended.clone());
        Service::new(Events::start(publisher, self.namespace.clone()), move || {
            let _ = fs::remove_file(&socket);
            ended.signal();
        })
    }
}

fn in_words(error: anyhow::Error) -> Error {
    Error::Other(format!("{error:#}"))
}

fn socket_path(address: &str) -> &Path {
    address.trim_start_matches("unix://").as_ref()
}

/// Returns the address of the shim that is to serve the bundle's container.
fn find_or_start(options: &StartOpts, bundle: &Path) -> Result<String> {
    let StartOpts { id, namespace, address: containerd, debug, .. } = options;
    let config: Config = config::read(&bundle.join("config.json"))?;
    let address = socket_address(containerd, namespace, config.sandbox().unwrap_or(id));
    let is_served = || UnixStream::connect(socket_path(&address)).is_ok();
    if is_served() {
        return Ok(address);
    }
    let _ = fs::remove_file(socket_path(&address));

    let mut command = Command::new(env::current_exe()?);
    command.arg0(NAME).args(["-namespace", namespace, "-id", id, "-address", containerd]);
    command.args(["-socket", &address]).args(debug.then_some("-debug"));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    spawn::detach(&mut command);
    let mut server = command.spawn().context("cannot start the shim")?;
    // It closes its output once it serves.
    server.stdout.take().map(|mut output| io::copy(&mut output, &mut io::sink())).transpose()?;
    ensure!(is_served(), "the shim ended as it started");
    Ok(address)
}
