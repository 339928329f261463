//! The daemon: it boots a node, serves commands until the node ends, and exits.
//!
//! It runs on one thread, apart from copying images, syncing files, and serving folders and disks. So
//! its state needs no locks, and QEMU can be tied to that thread's life.

mod admission;
mod channel;
mod clock;
mod compartment;
mod connection;
mod cores;
mod drivers;
mod function;
mod lane;
mod link;
mod listener;
mod log;
mod machine;
mod network;
mod news;
mod notices;
mod outbox;
mod queries;
mod router;
mod service;
mod session;
mod storage;
mod supervisor;
mod template;
#[cfg(test)]
mod tests;
mod window;
mod wire;

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bulkhead_uplink::Link;
use bulkhead_volumes::Device;
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use tokio::runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep};

use self::listener::Listener;
use self::log::Log;
use self::machine::Machine;
use self::network::Networks;
use self::service::{Halt, Server};
use self::window::Window;
use crate::features::Feature;
use crate::handshake::Status;
use crate::home::Home;
use crate::settings::Settings;
use crate::state::Lock;

/// The hidden subcommand that must lead to [`main`], with its one argument.
pub const SUBCOMMAND: &str = "daemon";
/// The one that must lead to [`bulkhead_uplink::serve`].
pub const UPLINK_SUBCOMMAND: &str = "uplink";

const STOPPED: &str = "the node was stopped";

/// `settings` is a [`Settings`] in JSON. Standard input is the socket to listen on.
pub fn main(home: &Home, settings: &str) -> Result<()> {
    let settings: Settings = serde_json::from_str(settings).context("bad settings")?;
    let listener = UnixListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    listener.local_addr().context("the daemon is started by other commands, not by hand")?;

    // QEMU inherits this, and creates its QMP socket with it.
    umask(Mode::RWXG | Mode::RWXO);
    // Every attached command costs a descriptor, and so does every open file of a folder.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let panic_home = home.clone();
    std::panic::set_hook(Box::new(move |panic| {
        Log::new(&panic_home).note(&format!("the daemon {panic}"));
        std::process::abort();
    }));

    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let result = LocalSet::new().block_on(&runtime, async {
        let terminate = signal(SignalKind::terminate())?;
        // A write beyond `ulimit -f` is to fail, and not to end the node.
        let _ignored = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
        let mut daemon = Daemon { home, settings, listener: Listener::new(listener)?, terminate };
        while daemon.run_node().await == Next::Restart {}
        anyhow::Ok(())
    });
    runtime.shutdown_background();
    result.inspect_err(|error| Log::new(home).note(&format!("the daemon failed: {error:#}")))
}

#[derive(PartialEq, Eq)]
enum Next {
    Restart,
    Exit,
}

struct Daemon<'a> {
    home: &'a Home,
    settings: Settings,
    listener: Listener,
    terminate: Signal,
}

impl Daemon<'_> {
    async fn run_node(&mut self) -> Next {
        let log = Rc::new(Log::new(self.home));
        let Settings { cpus, memory, accel, .. } = self.settings;
        let (build, mebibytes, name) = (crate::BUILD, memory >> 20, accel.name());
        log.note(&format!("starting build {build}: {cpus} CPUs, {mebibytes} MiB, {name}"));

        let device = Device::default();
        let booted = async {
            let lock = take_state(self.home).await?;
            let (window, file, size) = window::open(self.home, accel).await?;
            let link = Link::new()?;
            let machine =
                Machine::boot(&self.settings, file.as_fd(), size, &link, &device, log.clone())?;
            anyhow::Ok((lock, window, Networks::new(link.host, log.clone()), machine))
        };
        let (_lock, window, networks, (mut machine, mut channel)) = match booted.await {
            Ok(booted) => booted,
            Err(error) => {
                let reason = format!("the node did not start: {error:#}");
                log.note(&reason);
                self.home.remove_sockets();
                let server = Server::new(
                    self.home,
                    Window::absent(),
                    Networks::default(),
                    device,
                    self.facts(None),
                );
                server.finish(&self.listener, &reason, true).await;
                return Next::Exit;
            }
        };

        let mut server =
            Server::new(self.home, window, networks, device, self.facts(machine.pid()));
        let service = server.service();
        let terminated = async {
            self.terminate.recv().await;
            service.stop_wanted.set(true);
            service.halt(Halt::Stop);
            std::future::pending().await
        };
        let halt = tokio::select! {
            biased;
            never = terminated => never,
            halt = server.serve(&self.listener, &mut channel) => halt,
            () = machine.exited() => Halt::QemuGone,
        };
        let failure = match &halt {
            Halt::Stop | Halt::Restart => None,
            Halt::QemuGone => Some(machine.autopsy().await),
            Halt::BootTimeout => Some("it did not come up in time".to_owned()),
            Halt::Violation(violation) => Some(format!("it sent {violation}")),
        };
        machine.destroy().await;

        let restart = matches!(halt, Halt::Restart) && !service.stop_wanted.get();
        let unbootable = failure.is_some() && !service.router.borrow().supervisor.is_ready();
        let headline = match &failure {
            Some(cause) if unbootable => format!("the node did not start: {cause}"),
            Some(cause) => format!("the node died: {cause}"),
            None if restart => "restarting the node to make room for an image".to_owned(),
            None => STOPPED.to_owned(),
        };
        log.note(&headline);
        let reason = match failure {
            Some(_) => obituary(headline, &log.tail(), unbootable),
            None => headline,
        };
        if !restart {
            self.home.remove_sockets();
        }
        server.finish(&self.listener, &reason, unbootable).await;
        match (restart, service.stop_wanted.get()) {
            (true, false) => return Next::Restart,
            (true, true) => self.home.remove_sockets(),
            (false, _) => {}
        }
        Next::Exit
    }

    fn facts(&self, qemu_pid: Option<u32>) -> Status {
        let built = Feature::ALL.into_iter().filter(|feature| feature.is_built());
        Status {
            running: true,
            build: Some(crate::BUILD.to_owned()),
            pid: Some(std::process::id()),
            qemu_pid,
            accel: Some(self.settings.accel.name().to_owned()),
            cpus: Some(self.settings.cpus),
            memory: Some(self.settings.memory),
            iommu: Some(self.settings.iommu),
            features: Some(built.map(|feature| feature.name().to_owned()).collect()),
            ..Status::default()
        }
    }
}

/// A command may hold it for a moment, or the daemon before this one while it says its farewells.
async fn take_state(home: &Home) -> Result<Lock> {
    let deadline = Instant::now() + window::HANDOVER_PATIENCE;
    loop {
        if let Some(lock) = Lock::try_take(home)? {
            return Ok(lock);
        }
        ensure!(Instant::now() < deadline, "another process holds {:?}", home.state_folder());
        sleep(window::HANDOVER_PAUSE).await;
    }
}

fn obituary(headline: String, log: &str, unbootable: bool) -> String {
    let advice = match unbootable {
        true => "Run `bulkhead doctor` to check this host.",
        false => "The next command starts a new node.",
    };
    match log {
        "" => format!("{headline}. {advice}"),
        _ => format!("{headline}. Its log ends:\n{log}{advice}"),
    }
}
