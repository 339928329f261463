//! A compartment while the daemon has it in hand.
//!
//! One task owns each, from [`Compartment::admit`] until it is [`Phase::Gone`], and only that task
//! writes its files. Commands leave wishes here and wait for a phase. An idle one has no timer and
//! no descriptor.

mod begin;
mod changes;
mod client;
mod fleet;
mod forward;
mod job;
mod life;
mod pod;
mod snapshots;
mod stay;
mod upper;

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::{Rc, Weak};
use std::time::Duration;

use anyhow::Result;
use bulkhead_abi::control::{Request, Session};
use bulkhead_overlay::Upper;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use zerocopy::IntoBytes;

pub use self::begin::{clone, run, start};
pub use self::client::Client;
pub use self::fleet::{revive_all, save_all};
pub use self::job::work;
pub use self::snapshots::{Snapshots, snapshot};
use super::link::Origin;
use super::service::Service;
use super::storage::{Commons, Tenure};
use super::template::Template;
use super::window::Images;
use super::wire::Event;
use crate::protocol::Input;
use crate::state::log::Log;
use crate::state::{Folder, Record, Status};

pub const SIGKILL: u8 = 9;
const SIGTERM: u8 = 15;

/// The least CPU limit, in thousandths of a CPU, for which deadlines are long enough as they are.
const FULL_SPEED: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// On its way in or out, or in the node only for a copy.
    Busy,
    /// With its first session.
    Running(u32),
    /// Until its policy starts it again.
    Resting,
    Gone,
}

#[derive(Clone, Copy, Default)]
struct Wish {
    /// It is to end, and not to be restarted.
    stop: bool,
    kill_at: Option<Instant>,
    /// Nothing of it is to be kept.
    discard: bool,
}

pub struct Compartment {
    pub record: Rc<RefCell<Record>>,
    pub log: RefCell<Log>,
    /// Also notified when it is gone.
    pub log_changed: Notify,
    service: Rc<Service>,
    images: Images,
    /// Until it starts as a clone of that.
    template: Cell<Option<Rc<Template>>>,
    is_clone: bool,
    /// Only of a pod's head, while it runs.
    commons: RefCell<Weak<Commons>>,
    storage: Tenure,
    /// Where its changes are to go, from when it has been given what was there.
    upper: Cell<Option<Upper>>,
    /// Its first session, from the request to start it.
    session: Cell<Option<u32>>,
    phase: watch::Sender<Phase>,
    wish: watch::Sender<Wish>,
    ended: Notify,
}

impl Compartment {
    /// The caller has seen that it is not live, and must see to it that `leave` is called.
    fn admit(service: &Rc<Service>, record: Record, origin: Origin) -> Rc<Self> {
        let (images, template) = match origin {
            Origin::Images(images) => (images, None),
            Origin::Template(template) => (template.images.clone(), Some(template)),
        };
        let id = record.id.clone();
        let compartment = Rc::new(Self {
            log: RefCell::new(Log::open(&record.spec, &service.records.folder(&id))),
            record: service.records.hold(record),
            log_changed: Notify::new(),
            service: service.clone(),
            images,
            is_clone: template.is_some(),
            commons: RefCell::default(),
            storage: Tenure::default(),
            upper: Cell::new(None),
            template: Cell::new(template),
            session: Cell::new(None),
            phase: watch::Sender::new(Phase::Busy),
            wish: watch::Sender::default(),
            ended: Notify::new(),
        });
        service.live.borrow_mut().insert(id, compartment.clone());
        compartment
    }

    fn leave(&self) {
        self.upper.take();
        let record = self.record.borrow();
        if record.spec.keep && self.wish.borrow().discard {
            // The command that wished it tries once more, and reports a failure.
            let _ = self.service.records.remove(&record.id);
        }
        self.service.records.release(&record);
        self.service.live.borrow_mut().remove(&record.id);
        self.phase.send_replace(Phase::Gone);
        self.log_changed.notify_waiters();
        self.ended.notify_waiters();
    }

    fn is_kept(&self) -> bool {
        self.record.borrow().spec.keep
    }

    fn saves_files(&self) -> bool {
        self.is_kept() || self.record.borrow().spec.writes_back()
    }

    fn has_volumes(&self) -> bool {
        self.record.borrow().spec.volumes().next().is_some()
    }

    fn folder(&self) -> Folder {
        self.service.records.folder(&self.record.borrow().id)
    }

    /// What its deadlines are multiplied by, since its personality lives within its CPU limit too.
    fn slowness(&self) -> u32 {
        let heads = self.head().map_or(1, |head| head.slowness());
        let spec = &self.record.borrow().spec;
        let budgets = self.service.records.lineage(spec.budget.as_deref()).unwrap_or_default();
        let limits = budgets.iter().map(|budget| budget.limits).chain([spec.limits]);
        let factors = limits.filter_map(|limits| FULL_SPEED.checked_div(limits.quota));
        heads.max(factors.fold(1, u64::max) as u32)
    }

    pub fn stop_signal(&self) -> u8 {
        self.record.borrow().spec.stop_signal.unwrap_or(SIGTERM)
    }

    pub fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub fn is_gone(&self) -> bool {
        self.phase() == Phase::Gone
    }

    async fn phase_where(&self, accept: impl Fn(&Phase) -> bool) -> Phase {
        self.phase.subscribe().wait_for(accept).await.map_or(Phase::Gone, |phase| *phase)
    }

    pub async fn settled(&self) -> Phase {
        self.phase_where(|phase| *phase != Phase::Busy).await
    }

    pub async fn gone(&self) {
        self.phase_where(|phase| *phase == Phase::Gone).await;
    }

    /// It must not be gone yet.
    pub async fn next_end(&self) {
        self.ended.notified().await;
    }

    /// Sends its stop signal, and `SIGKILL` after `grace`, whether or not the asker stays.
    pub fn stop(&self, grace: Option<Duration>) {
        if let Phase::Running(session) = self.phase()
            && grace != Some(Duration::ZERO)
        {
            self.wake(session);
            self.service.send(session, Input::Signal(self.stop_signal()));
        }
        let kill_at = grace.and_then(|grace| Instant::now().checked_add(grace));
        self.wish.send_modify(|wish| {
            wish.stop = true;
            wish.kill_at = wish.kill_at.into_iter().chain(kill_at).min();
        });
    }

    /// Gives the personality no say, so nothing is saved.
    pub fn kill_now(&self) {
        self.stop(Some(Duration::ZERO));
        if let Some(session) = self.session.get() {
            self.service.router.borrow_mut().kill(session);
        }
    }

    pub fn discard(&self) {
        // Its files are its caller's, who may want them afterwards.
        if self.record.borrow().spec.writes_back() && !self.is_kept() {
            return self.stop(Some(Duration::ZERO));
        }
        self.wish.send_modify(|wish| wish.discard = true);
        // Its members need its personality to save theirs.
        if self.members().is_empty() { self.kill_now() } else { self.stop(Some(Duration::ZERO)) }
    }

    /// Returns when the grace of a stop has run out.
    async fn doomed(&self) {
        let mut wishes = self.wish.subscribe();
        loop {
            let kill_at = wishes.borrow_and_update().kill_at;
            tokio::select! {
                () = until(kill_at) => return,
                _ = wishes.changed() => {}
            }
        }
    }

    /// The status changes with the request, so it is never behind what the node will do.
    pub fn set_paused(
        &self,
        session: u32,
        paused: bool,
    ) -> impl Future<Output = Result<Event>> + use<> {
        let (request, status) = match paused {
            true => (Request::Pause, Status::Paused),
            false => (Request::Resume, Status::Running),
        };
        self.record.borrow_mut().state.status = status;
        self.service.ask(request, session, Session { session }.as_bytes())
    }

    fn wake(&self, session: u32) {
        if let Some(head) = self.head()
            && let Phase::Running(session) = head.phase()
        {
            head.wake(session);
        }
        if self.record.borrow().state.status == Status::Paused {
            drop(self.set_paused(session, false));
        }
    }
}

/// `None` is never. A time that has come costs no turn of the timer.
async fn until(time: Option<Instant>) {
    match time {
        Some(time) if time <= Instant::now() => {}
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}
