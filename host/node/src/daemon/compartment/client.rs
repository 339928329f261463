//! A command, as the task that serves it sees it.

use std::cell::Cell;

use tokio::sync::watch;

use super::SIGKILL;
use crate::daemon::outbox::Outbox;
use crate::daemon::service::Service;
use crate::protocol::{self, Input, Reply};

#[derive(Default)]
pub struct Client {
    pub outbox: Outbox,
    /// Where its input goes. While there is one, output waits for its credit.
    session: Cell<Option<u32>>,
    /// It has hung up, or has asked for a kill.
    gave_up: watch::Sender<bool>,
    /// It has hung up, or has been told everything.
    done: Cell<bool>,
}

impl Client {
    pub fn tell(&self, reply: &Reply) {
        if !self.done.get() {
            self.outbox.push(&[&protocol::encode(reply)]);
        }
    }

    pub fn conclude(&self, reply: &Reply) {
        self.tell(reply);
        self.dismiss();
    }

    pub(super) fn dismiss(&self) {
        self.done.set(true);
        self.session.set(None);
        self.outbox.close();
    }

    pub(super) fn attach(&self, session: u32) {
        self.session.set(Some(session).filter(|_| !self.done.get()));
    }

    pub(super) fn is_attached(&self) -> bool {
        self.session.get().is_some()
    }

    pub fn pass_on(&self, service: &Service, input: Input) {
        match (input, self.session.get()) {
            (Input::Signal(SIGKILL), _) => _ = self.gave_up.send_replace(true),
            (input, Some(session)) => service.send(session, input),
            (_, None) => {}
        }
    }

    pub fn on_hang_up(&self) {
        self.gave_up.send_modify(|gave_up| *gave_up |= !self.done.get());
        self.dismiss();
    }

    pub async fn gives_up(&self) {
        let _ = self.gave_up.subscribe().wait_for(|gave_up| *gave_up).await;
    }
}
