//! A task's hold on a session, and its questions to the supervisor.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use bulkhead_abi::call::Error;
use bulkhead_abi::control::{Limits, NewBudget, Request, Start};
use bulkhead_abi::launch::{LaunchFlags, Order, OrderKind, Renewal};
use bulkhead_abi::storage::{FILE_SERVER_MEMORY, FILE_SERVER_RESERVATION};
use tokio::sync::mpsc;
use tokio::time::timeout;
use zerocopy::IntoBytes;

use super::network::Port;
use super::news::{Mailbox, News, refusal};
use super::notices::footprint;
use super::service::{ANSWER_PATIENCE, Service, Stage};
use super::session::Role;
use super::storage::Commons;
use super::template::Template;
use super::window::Images;
use super::wire::Event;
use crate::protocol::{Input, Stream};
use crate::state::{Spec, Supplies, random};

#[derive(Debug, thiserror::Error)]
#[error("the compartment is not running")]
pub struct Ended;

/// Dropping it kills the compartment, or takes the job's session away.
pub struct Link {
    pub session: u32,
    service: Rc<Service>,
    news: mpsc::UnboundedReceiver<News>,
    /// Until the node has answered, since it may not have been asked yet.
    template: Option<Rc<Template>>,
}

/// What a compartment starts from.
#[derive(Clone)]
pub enum Origin {
    Images(Images),
    Template(Rc<Template>),
}

/// What else its start depends on, beside its [`Spec`].
pub struct Opening<'a> {
    pub flags: LaunchFlags,
    pub terminal_size: u32,
    pub port: &'a Port,
    /// The body of an [`OrderKind::Invoke`] that it is to find waiting.
    pub invocation: Option<&'a [u8]>,
    /// As in [`Role::First`].
    pub asker: Option<mpsc::Sender<()>>,
    pub commons: Option<Rc<Commons>>,
    /// The session of each of its mounts.
    pub mounts: &'a [u32],
}

impl Origin {
    pub fn images(&self) -> &Images {
        match self {
            Self::Images(images) => images,
            Self::Template(template) => &template.images,
        }
    }
}

impl Link {
    pub fn start(
        service: &Rc<Service>,
        spec: &Spec,
        origin: &Origin,
        opening: Opening,
    ) -> Result<Self> {
        let Opening { flags, terminal_size, port, invocation, asker, commons, mounts } = opening;
        let (mut rest, mut orders) = (port.rules.as_bytes().to_vec(), Vec::new());
        let mut order = |kind: OrderKind, body: &[u8]| {
            orders.extend(Order { kind: kind as u32, value: body.len() as u32 }.as_bytes());
            orders.extend(body);
        };
        let template = match origin {
            Origin::Images(_) => {
                let supplies = Supplies { mounts, image: 0 };
                rest.extend(spec.launch_with(flags, terminal_size, port.interface, supplies)?);
                None
            }
            Origin::Template(template) => {
                let (seed, flags) =
                    (random()?, flags & (LaunchFlags::NOTIFY | LaunchFlags::LINGER));
                let renewal = Renewal { seed, flags, terminal_size, interface: port.interface };
                order(OrderKind::Renew, renewal.as_bytes());
                Some(template.clone())
            }
        };
        invocation.inspect(|body| order(OrderKind::Invoke, body));

        let images = origin.images().clone();
        let start = Start {
            budget: service.introduce_budget(spec.budget.as_deref())?,
            template: template.as_ref().map_or(0, |template| template.number),
            image: images.root.extent(),
            code: images.code.as_ref().map(|code| code.extent()).unwrap_or_default(),
            limits: service.keep_off_others_cpus(spec.limits.into(), spec.budget.as_deref())?,
            port: port.spec,
            ..Start::default()
        };
        let is_function = flags.contains(LaunchFlags::FUNCTION);
        let role = Role::First { _images: Some(images), is_function, asker, _commons: commons };
        service.session_opened.notify_one();
        let mut link = Self::open(service, |mailbox| {
            service.router.borrow_mut().start(start, role, rest, &orders, mailbox)
        })?;
        link.template = template;
        Ok(link)
    }

    /// `asker` is dropped once it has been released.
    pub fn file_server(service: &Rc<Service>, asker: mpsc::Sender<()>) -> Result<Self> {
        let (memory, reservation) = (FILE_SERVER_MEMORY, FILE_SERVER_RESERVATION);
        let limits = Limits { memory, reservation, ..Limits::default() };
        let limits = service.keep_off_others_cpus(limits, None)?;
        let start = Start { is_file_server: 1, limits, ..Start::default() };
        let role =
            Role::First { _images: None, is_function: false, asker: Some(asker), _commons: None };
        Self::open(service, |mailbox| {
            service.router.borrow_mut().start(start, role, Vec::new(), &[], mailbox)
        })
    }

    pub fn job(service: &Rc<Service>, compartment: u32, job: (OrderKind, &[u8])) -> Result<Self> {
        Self::open(service, |mailbox| service.router.borrow_mut().attach(compartment, job, mailbox))
    }

    /// `member` is its launch and its limits.
    pub fn member(service: &Rc<Service>, pod: u32, member: (&[u8], Limits)) -> Result<Self> {
        Self::open(service, |mailbox| service.router.borrow_mut().join(pod, member, mailbox))
    }

    fn open(service: &Rc<Service>, open: impl FnOnce(Mailbox) -> Option<u32>) -> Result<Self> {
        if Stage::is_final(&service.stage.borrow()) {
            bail!("the node has ended");
        }
        let (mailbox, news) = mpsc::unbounded_channel();
        let session = open(mailbox).context("the node has used every session number; stop it")?;
        Ok(Self { session, service: service.clone(), news, template: None })
    }

    pub async fn next(&mut self) -> News {
        let news = self.news.recv().await;
        self.template = None;
        if let Some(News::Notice(_, body)) = &news {
            self.send(Input::Consumed(Stream::Diagnostics, footprint(body)));
        }
        news.unwrap_or_else(|| News::Broken("its session has ended".into()))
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
    /// Returns its number. A budget that the node has is left as it is, and one that it had no room
    /// for is retried.
    pub fn introduce_budget(&self, name: Option<&str>) -> Result<u32> {
        let mut number = 0;
        for each in self.records.lineage(name)? {
            let new = NewBudget { number: each.number, parent: number, limits: each.limits.into() };
            self.router.borrow_mut().supervisor.send(Request::NewBudget, &[new.as_bytes()]);
            self.seclude(if each.exclusive { each.limits.cpus } else { 0 });
            number = each.number;
        }
        Ok(number)
    }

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
