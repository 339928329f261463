//! A task's hold on a session, and its questions to the supervisor.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use bulkhead_abi::call::Error;
use bulkhead_abi::control::{NewBudget, Request, Start};
use bulkhead_abi::launch::OrderKind;
use tokio::sync::mpsc;
use tokio::time::timeout;
use zerocopy::IntoBytes;

use super::network::Port;
use super::news::{Mailbox, News, refusal};
use super::service::{ANSWER_PATIENCE, Service, Stage};
use super::window::Place;
use super::wire::Event;
use crate::protocol::Input;
use crate::state::Spec;

#[derive(Debug, thiserror::Error)]
#[error("the compartment is not running")]
pub struct Ended;

/// Dropping it kills the compartment, or takes the job's session away.
pub struct Link {
    pub session: u32,
    service: Rc<Service>,
    news: mpsc::UnboundedReceiver<News>,
}

impl Link {
    pub fn start(
        service: &Rc<Service>,
        spec: &Spec,
        place: &Rc<Place>,
        port: &Port,
        launch: &[u8],
    ) -> Result<Self> {
        // A budget that the node has is left as it is, and one that it had no room for is retried.
        let mut budget = 0;
        for each in service.records.lineage(spec.budget.as_deref())? {
            let new = NewBudget { number: each.number, parent: budget, limits: each.limits.into() };
            service.router.borrow_mut().supervisor.send(Request::NewBudget, &[new.as_bytes()]);
            budget = each.number;
        }
        let start =
            Start { budget, limits: spec.limits.into(), port: port.spec, ..Start::default() };
        let rest = [port.rules.as_bytes(), launch].concat();
        service.session_opened.notify_one();
        Self::open(service, |mailbox| {
            service.router.borrow_mut().start(start, place.clone(), rest, mailbox)
        })
    }

    pub fn job(service: &Rc<Service>, compartment: u32, job: (OrderKind, &[u8])) -> Result<Self> {
        Self::open(service, |mailbox| service.router.borrow_mut().attach(compartment, job, mailbox))
    }

    fn open(service: &Rc<Service>, open: impl FnOnce(Mailbox) -> Option<u32>) -> Result<Self> {
        if Stage::is_final(&service.stage.borrow()) {
            bail!("the node has ended");
        }
        let (mailbox, news) = mpsc::unbounded_channel();
        let session = open(mailbox).context("the node has used every session number; stop it")?;
        Ok(Self { session, service: service.clone(), news })
    }

    pub async fn next(&mut self) -> News {
        self.news.recv().await.unwrap_or_else(|| News::Broken("its session has ended".into()))
    }

    pub fn send(&self, input: Input) {
        self.service.send(self.session, input);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.service.router.borrow_mut().abandon(self.session);
    }
}

impl Service {
    pub fn send(&self, session: u32, input: Input) {
        self.router.borrow_mut().update(session, |session| session.on_input(input));
    }

    /// The request is sent at once, whether or not anyone waits for the answer.
    pub fn ask(
        &self,
        request: Request,
        session: u32,
        body: &[u8],
    ) -> impl Future<Output = Result<Event>> + use<> {
        let answer = self.router.borrow_mut().supervisor.ask(request, session, body);
        async {
            match timeout(ANSWER_PATIENCE, answer).await {
                Ok(Ok(Event::Refused(refused))) if refused.error == Error::Dead as u32 => {
                    bail!(Ended)
                }
                Ok(Ok(Event::Refused(refused))) => bail!(refusal(refused.error, true)),
                Ok(Ok(event)) => Ok(event),
                Ok(Err(_)) => bail!("the node has ended"),
                Err(_) => bail!("the node does not answer; see `bulkhead node status`"),
            }
        }
    }
}
