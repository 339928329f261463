//! One node's life as its clients see it: from boot, through serving, to telling them why it ended.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use bulkhead_abi::control;
use bulkhead_volumes::Device;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::UnixStream;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::channel::Channel;
use super::compartment::{self, Compartment, Snapshots};
use super::connection;
use super::function::{self, Functions};
use super::listener::Listener;
use super::network::Networks;
use super::outbox::Outbox;
use super::router::Router;
use super::storage::Storage;
use super::window::Window;
use super::wire::{self, Violation};
use crate::handshake::Status;
use crate::home::Home;
use crate::state::{Id, Records};

const BOOT_PATIENCE: Duration = Duration::from_secs(60);
const CLOCK_INTERVAL: Duration = Duration::from_secs(2);
const READ_SIZE: usize = 256 * 1024;

/// How long the supervisor may take over a question before the node counts as not responding.
pub const ANSWER_PATIENCE: Duration = Duration::from_secs(5);

/// How long clients get to read their last message.
const FAREWELL: Duration = Duration::from_secs(2);

/// Why a node must end.
#[derive(Debug)]
pub enum Halt {
    Stop,
    /// Only a fresh node has room for an image.
    Restart,
    QemuGone,
    BootTimeout,
    Violation(Violation),
}

#[derive(Clone, PartialEq, Eq)]
pub enum Stage {
    Booting,
    Ready,
    /// Those who have started nothing may try again, with the next node.
    Ended,
    /// Trying again would fail again, so everyone is given this reason.
    Unbootable(String),
}

impl Stage {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Ended | Self::Unbootable(_))
    }
}

pub struct Service {
    pub router: RefCell<Router>,
    pub window: Window,
    pub networks: Networks,
    pub storage: Storage,
    pub channel: Channel,
    pub records: Records,
    /// Those that are in the node, or on their way in or out.
    pub live: RefCell<HashMap<Id, Rc<Compartment>>>,
    pub snapshots: Snapshots,
    pub functions: Functions,
    /// What the host knows without asking the node.
    pub facts: Status,
    pub stage: watch::Sender<Stage>,
    pub session_opened: Notify,
    /// Set from the first [`Halt`] on. The node takes no new compartment.
    pub halting: Cell<bool>,
    /// A stop outranks a restart that was asked for before it.
    pub stop_wanted: Cell<bool>,
    /// The CPUs that have been given a core of the host's each.
    pub secluded: Cell<u64>,
    halts: mpsc::UnboundedSender<Halt>,
    outbox: Rc<Outbox>,
}

/// The daemon's hold on a [`Service`], whose connections share the rest.
pub struct Server {
    service: Rc<Service>,
    halts: mpsc::UnboundedReceiver<Halt>,
    connections: JoinSet<()>,
}

impl Service {
    pub fn halt(&self, halt: Halt) {
        self.halting.set(true);
        let _ = self.halts.send(halt);
    }

    pub async fn stage_where(&self, accept: impl Fn(&Stage) -> bool) -> Stage {
        self.stage.subscribe().wait_for(accept).await.map_or(Stage::Ended, |stage| stage.clone())
    }

    fn any_live(&self) -> Option<Rc<Compartment>> {
        self.live.borrow().values().next().cloned()
    }

    /// `None` if the node does not answer in time.
    pub async fn probe(&self) -> Option<control::Status> {
        let probe = async {
            self.stage_where(|stage| *stage == Stage::Ready).await;
            let answer = self.router.borrow_mut().supervisor.status();
            answer.await.ok()
        };
        timeout(ANSWER_PATIENCE, probe).await.ok().flatten()
    }

    async fn read_channel(&self, mut channel: impl AsyncRead + Unpin) -> Result<(), Violation> {
        let mut buffer = Vec::with_capacity(READ_SIZE);
        while let Ok(1..) = channel.read_buf(&mut buffer).await {
            let mut router = self.router.borrow_mut();
            let mut unread = &buffer[..];
            while let Some(frame) = wire::next_frame(&mut unread)? {
                router.on_frame(frame)?;
            }
            buffer.drain(..buffer.len() - unread.len());
            if router.supervisor.is_ready() && *self.stage.borrow() == Stage::Booting {
                self.stage.send_replace(Stage::Ready);
            }
        }
        Ok(())
    }

    /// Returns only if the node fails to boot. No timer runs while the node is idle.
    async fn keep_time(self: &Rc<Self>) {
        let booted = self.stage_where(|stage| *stage != Stage::Booting);
        if timeout(BOOT_PATIENCE, booted).await.is_err() {
            return;
        }
        compartment::revive_all(self);
        function::revive_all(self);
        loop {
            self.session_opened.notified().await;
            sleep(CLOCK_INTERVAL).await;
            while self.router.borrow().has_sessions() {
                self.router.borrow_mut().supervisor.check_clock();
                self.networks.follow_host();
                sleep(CLOCK_INTERVAL).await;
            }
        }
    }
}

impl Server {
    pub fn new(
        home: &Home,
        window: Window,
        networks: Networks,
        device: Device,
        facts: Status,
    ) -> Self {
        let outbox = Rc::new(Outbox::default());
        let (sender, halts) = mpsc::unbounded_channel();
        let service = Rc::new(Service {
            router: RefCell::new(Router::new(outbox.clone())),
            window,
            networks,
            storage: Storage::new(home, device),
            channel: Channel::default(),
            records: Records::new(home),
            live: RefCell::default(),
            snapshots: Snapshots::default(),
            functions: Functions::new(home),
            facts,
            stage: watch::Sender::new(Stage::Booting),
            session_opened: Notify::new(),
            halting: Cell::new(false),
            stop_wanted: Cell::new(false),
            secluded: Cell::new(0),
            halts: sender,
            outbox,
        });
        Self { service, halts, connections: JoinSet::new() }
    }

    pub async fn serve(&mut self, listener: &Listener, channel: &mut UnixStream) -> Halt {
        let Self { service, halts, connections } = self;
        service.channel.open(channel.as_fd()).await;
        let (from_node, to_node) = channel.split();
        let accept = async {
            loop {
                let stream = listener.accept().await;
                while connections.try_join_next().is_some() {}
                connections.spawn_local(connection::serve(service.clone(), stream));
            }
        };
        let asked = async {
            let halt = halts.recv().await?;
            compartment::save_all(service).await;
            Some(halt)
        };
        let halt = tokio::select! {
            biased;
            Some(halt) = asked => halt,
            _ = service.channel.drain(&service.outbox, to_node) => Halt::QemuGone,
            never = accept => never,
            () = service.keep_time() => Halt::BootTimeout,
            read = service.read_channel(from_node) => read.err().map_or(Halt::QemuGone, Halt::Violation),
        };
        service.halting.set(true);
        halt
    }

    pub fn service(&self) -> Rc<Service> {
        self.service.clone()
    }

    /// Tells every attached command `reason`, and waits briefly for them to hear it.
    pub async fn finish(mut self, listener: &Listener, reason: &str, unbootable: bool) {
        self.service.halting.set(true);
        if unbootable {
            while let Ok(stream) = listener.accept_now() {
                self.connections.spawn_local(connection::serve(self.service.clone(), stream));
            }
        }
        let stage = if unbootable { Stage::Unbootable(reason.to_owned()) } else { Stage::Ended };
        self.service.stage.send_replace(stage);
        self.service.router.borrow_mut().fail_all(reason);
        self.service.snapshots.clear();
        self.service.functions.close();
        while let Some(compartment) = self.service.any_live() {
            compartment.kill_now();
            compartment.gone().await;
        }
        self.service.networks.close_taps().await;
        let departures = async { while self.connections.join_next().await.is_some() {} };
        let _ = timeout(FAREWELL, departures).await;
    }
}
