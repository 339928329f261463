//! A compartment's task: its stays in the node, its record, and its restart policy.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::stay::{End, Stay};
use super::{Client, Compartment, Phase};
use crate::daemon::news::News;
use crate::daemon::storage::Undurable;
use crate::protocol::{Attach, Reply};
use crate::state::{self, Exit, Record, State, Status};

/// Docker's: the pause before a restart doubles, unless the compartment ran for a while.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const STEADY: Duration = Duration::from_secs(10);

pub(super) struct Life {
    pub compartment: Rc<Compartment>,
    pub client: Rc<Client>,
    pub attach: Option<Attach>,
    /// The state to go back to if it cannot start. A new compartment has none.
    pub before: Option<State>,
}

impl Life {
    pub async fn live(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let end = match self.stay().await {
                Ok(end) => end,
                Err(error) => return self.undo(format!("{error:#}")).await,
            };
            if !self.conclude(end).await {
                return;
            }
            if began.elapsed() >= STEADY {
                pause = FIRST_PAUSE;
            }
            if !self.rest(pause).await {
                self.announce(Status::Exited).await;
                return self.compartment.leave();
            }
            pause = LONGEST_PAUSE.min(2 * pause);
            self.begin_again();
        }
    }

    /// An error means that nothing ran.
    async fn stay(&self) -> Result<End> {
        let Compartment { service, record, .. } = &*self.compartment;
        let port = service.networks.join(&service.records, record).await?;
        let status = record.borrow().state.status;
        let end = async {
            self.persist(status).await?;
            tokio::select! {
                end = Stay::new(&self.compartment, &self.client, self.attach).run(&port) => end,
                never = self.compartment.forward_loopback(&port) => match never {},
            }
        };
        let mut end = end.await;
        let durable = self.compartment.storage.end().await;
        if let (Ok(end), true) = (&mut end, self.compartment.has_volumes()) {
            end.account_for_volumes(durable).await;
        }
        service.networks.leave(record).await;
        end
    }

    /// Records an end and reports it. Returns whether a restart is to follow.
    async fn conclude(&self, mut end: End) -> bool {
        let Self { compartment, client, .. } = self;
        if compartment.is_kept() {
            end.await_release().await;
        } else {
            self.remove_anonymous_volumes().await;
        }
        let again = {
            let mut record = compartment.record.borrow_mut();
            let state = &mut record.state;
            (state.finished, state.exit) = (Some(state::now()), Some(end.exit));
            (state.usage, state.error) = (end.usage, end.error.take());
            record.wants_restart() && !compartment.wish.borrow().stop && end.failure.is_none()
        };
        self.announce(if again { Status::Restarting } else { Status::Exited }).await;
        match again {
            true => compartment.ended.notify_waiters(),
            false => compartment.leave(),
        }

        if let Some(error) = compartment.record.borrow().state.error.clone() {
            client.tell(&Reply::Warning(error));
        }
        if end.failure.is_none() {
            client.tell(&Reply::Exited(end.exit));
            end.await_release().await;
        }
        match (end.failure, end.usage) {
            (Some(failure), _) => client.conclude(&Reply::Failed(failure)),
            (None, Some(usage)) => client.conclude(&Reply::Released(usage)),
            (None, None) => client.dismiss(),
        }
        again
    }

    /// Returns whether it is still to be restarted.
    async fn rest(&self, pause: Duration) -> bool {
        let mut wishes = self.compartment.wish.subscribe();
        self.compartment.phase.send_replace(Phase::Resting);
        tokio::select! {
            () = sleep(pause) => {}
            _ = wishes.wait_for(|wish| wish.stop) => {}
        }
        self.compartment.phase.send_replace(Phase::Busy);
        !wishes.borrow().stop && !self.compartment.service.halting.get()
    }

    fn begin_again(&mut self) {
        let state = &mut self.compartment.record.borrow_mut().state;
        let restarts = state.restarts.saturating_add(1);
        let fresh = State { started: state::now(), restarts, ..State::default() };
        self.before = Some(State { status: Status::Exited, ..std::mem::replace(state, fresh) });
        (self.client, self.attach) = (Rc::default(), None);
        self.client.dismiss();
    }

    async fn undo(mut self, reason: String) {
        let reason = format!("cannot start the compartment: {reason}");
        match self.before.take() {
            Some(before) => {
                let (last, status) = (before.status, self.compartment.record.borrow().state.status);
                self.compartment.record.borrow_mut().state =
                    State { error: Some(reason.clone()), status, ..before };
                self.announce(last).await;
            }
            None => {
                self.remove_anonymous_volumes().await;
                let state = &mut self.compartment.record.borrow_mut().state;
                (state.status, state.exit) = (Status::Exited, Some(Exit::Killed));
                self.compartment.wish.send_modify(|wish| wish.discard = true);
            }
        }
        self.compartment.leave();
        self.client.conclude(&Reply::Failed(reason));
    }

    async fn remove_anonymous_volumes(&self) {
        if self.compartment.has_volumes() {
            let Record { id, spec, .. } = self.compartment.record.borrow().clone();
            self.compartment.service.remove_anonymous_volumes(&id, &spec).await;
        }
    }

    async fn persist(&self, status: Status) -> Result<()> {
        let compartment = &self.compartment;
        if !compartment.is_kept() || compartment.wish.borrow().discard {
            return Ok(());
        }
        let (path, mut record) =
            (compartment.folder().record(), compartment.record.borrow().clone());
        record.state.status = status;
        spawn_blocking(move || state::write_json(&path, &record)).await?
    }

    /// No command sees the status before it is on disk, so a crash cannot take back what `wait` said.
    async fn announce(&self, status: Status) {
        let written = self.persist(status).await;
        let state = &mut self.compartment.record.borrow_mut().state;
        state.status = status;
        if let Err(error) = written {
            state.error = Some(format!("{error:#}"));
        }
    }
}

impl End {
    /// Until it has been released, its writes to volumes can still be lost.
    async fn account_for_volumes(&mut self, durable: Result<(), Undurable>) {
        let last = match (self.link.take(), &durable) {
            (None, _) | (_, Err(Undurable::Late)) => None,
            (Some(mut link), _) => Some(link.next().await),
        };
        match last {
            Some(News::Released(usage)) => self.usage = Some(usage),
            Some(News::NodeLost(reason)) => {
                (self.exit, self.failure) = (Exit::NodeLost, Some(reason))
            }
            _ => {}
        }
        if let (Err(why), None) = (durable, &self.failure) {
            let earlier = self.error.take().map(|error| error + "; ").unwrap_or_default();
            self.error = Some(format!("{earlier}{why}"));
        }
    }

    async fn await_release(&mut self) {
        if let Some(mut link) = self.link.take()
            && let News::Released(usage) = link.next().await
        {
            self.usage = Some(usage);
        }
    }
}
