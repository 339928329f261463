//! One compartment that runs a function's runtime.

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use bulkhead_abi::control::{Measured, Request, Session};
use bulkhead_abi::launch::{Answered, LaunchFlags, NoticeKind, OrderKind};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until};
use zerocopy::{FromBytes, IntoBytes};

use super::failure::Failure;
use super::transcript::Transcript;
use crate::daemon::link::{Ended, Link, Opening, Origin};
use crate::daemon::news::News;
use crate::daemon::service::Service;
use crate::daemon::session;
use crate::daemon::wire::Event;
use crate::protocol::{Input, Stream};
use crate::state::function::{DenialKind, MAX_PAYLOAD};
use crate::state::{Exit, Id, Record, Spec, State, Usage};

/// Dropping it ends the compartment.
pub struct Instance {
    service: Rc<Service>,
    /// Until it has been released.
    link: Option<Link>,
    /// What its network knows it by, if it has one.
    member: Option<RefCell<Record>>,
    has_started: bool,
    answer: Vec<u8>,
    /// As `written` in [`Answered`].
    received: [u32; 2],
    /// After its last call, if it has been kept.
    pub measured: Option<Measured>,
}

pub enum Heard {
    /// No deadline passes before this, since a wait for the node is not the function's fault.
    Started,
    Output,
    Ready,
    Answered(Answered, Vec<u8>),
    /// No answer can come any more.
    Failed(Failure),
    /// The deadline has passed.
    Nothing,
}

impl Instance {
    pub async fn start(
        service: &Rc<Service>,
        spec: &Spec,
        origin: &Origin,
        invocation: Option<&[u8]>,
    ) -> Result<Self> {
        let (answer, received) = Default::default();
        let mut instance = Self {
            service: service.clone(),
            link: None,
            member: None,
            has_started: false,
            answer,
            received,
            measured: None,
        };
        let mut port = Default::default();
        if spec.network.is_some() {
            let (id, spec) = (Id::random()?, spec.clone());
            let record = Record {
                name: id.short().to_owned(),
                id,
                created: 0,
                spec,
                state: State::default(),
            };
            port = service
                .networks
                .join(&service.records, instance.member.insert(record.into()))
                .await?;
        }
        let opening = Opening {
            commons: None,
            mounts: &[],
            flags: LaunchFlags::FUNCTION,
            terminal_size: 0,
            port: &port,
            invocation,
            asker: None,
        };
        instance.link = Some(Link::start(service, spec, origin, opening)?);
        Ok(instance)
    }

    pub fn session(&self) -> u32 {
        self.link.as_ref().map_or(0, |link| link.session)
    }

    /// An error is the node's fault, and not the function's.
    pub async fn hear(&mut self, deadline: Instant, transcript: &mut Transcript) -> Result<Heard> {
        let link = self.link.as_mut().ok_or_else(|| anyhow!("the instance has ended"))?;
        // The timer alone lets it go on for as long as it always has something to say.
        while !self.has_started || Instant::now() < deadline {
            let alarm = transcript.due().map_or(deadline, |due| due.min(deadline));
            let news = tokio::select! {
                biased;
                news = link.next() => news,
                () = sleep_until(alarm), if self.has_started => {
                    transcript.flush();
                    continue;
                }
            };
            return Ok(match news {
                News::Output(stream, bytes) => {
                    take_output(link, stream, &bytes, transcript);
                    if let Some(index) =
                        [Stream::Stdout, Stream::Stderr].iter().position(|it| *it == stream)
                    {
                        self.received[index] =
                            self.received[index].wrapping_add(bytes.len() as u32);
                    }
                    Heard::Output
                }
                News::Started => {
                    self.has_started = true;
                    Heard::Started
                }
                News::Notice(NoticeKind::Ready, _) => Heard::Ready,
                News::Notice(NoticeKind::Part, part)
                    if self.answer.len() + part.len() <= MAX_PAYLOAD =>
                {
                    self.answer.extend(part);
                    continue;
                }
                News::Notice(NoticeKind::Part, _) => Heard::Failed(Failure::TooLarge),
                News::Notice(_, body) => match Answered::read_from_bytes(&body) {
                    Ok(answered) => Heard::Answered(answered, std::mem::take(&mut self.answer)),
                    Err(_) => Heard::Failed(Failure::Ended(Exit::Garbled)),
                },
                News::NoNetwork => {
                    transcript.note(format_args!(
                        "bulkhead: the function tried to use the network, and has none"
                    ));
                    continue;
                }
                News::Exited(exit) => Heard::Failed(Failure::Ended(exit)),
                News::Broken(_) => Heard::Failed(Failure::Ended(Exit::Garbled)),
                News::Refused(reason) => bail!(DenialKind::Overloaded.because(reason)),
                News::NodeLost(reason) => bail!(reason),
                _ => continue,
            });
        }
        Ok(Heard::Nothing)
    }

    /// Whether all that it wrote before that answer has been heard.
    pub fn has_caught_up(&self, answered: &Answered) -> bool {
        self.received
            .into_iter()
            .zip(answered.written)
            .all(|(had, all)| had.wrapping_sub(all) as i32 >= 0)
    }

    /// Freezes it between calls.
    pub async fn pause(&self) -> Result<Measured> {
        let session = Session { session: self.session() };
        let ask = |request| self.service.ask(request, session.session, session.as_bytes());
        match tokio::try_join!(ask(Request::Pause), ask(Request::Measure))? {
            (_, Event::Measured(measured)) => Ok(measured),
            (_, event) => bail!("the node's answer makes no sense: {event:?}"),
        }
    }

    pub async fn resume_with(&self, invocation: &[u8]) -> Result<()> {
        let session = self.session();
        let resumed = self.service.ask(Request::Resume, session, Session { session }.as_bytes());
        let invoke = |it: &mut session::Session| it.order_with(OrderKind::Invoke, invocation);
        self.service.router.borrow_mut().update(session, invoke);
        match resumed.await {
            // The next news says how.
            Err(error) if error.is::<Ended>() => Ok(()),
            other => other.map(drop),
        }
    }

    /// Kills it at `deadline`, unless it has ended by then. Returns once its last page is free.
    pub async fn end(mut self, deadline: Instant, transcript: &mut Transcript) -> Option<Usage> {
        let (service, link) = (&self.service, self.link.as_mut()?);
        let session = link.session;
        let kill = async {
            if Instant::now() < deadline {
                sleep_until(deadline).await;
            }
            service.router.borrow_mut().kill(session);
            pending().await
        };
        let usage = tokio::select! {
            biased;
            never = kill => never,
            usage = drain(link, transcript) => usage,
        };
        self.link = None;
        usage
    }
}

fn take_output(link: &Link, stream: Stream, bytes: &[u8], transcript: &mut Transcript) {
    transcript.add(stream, bytes);
    link.send(Input::Consumed(stream, bytes.len() as u32));
}

async fn drain(link: &mut Link, transcript: &mut Transcript) -> Option<Usage> {
    loop {
        match link.next().await {
            News::Output(stream, bytes) => take_output(link, stream, &bytes, transcript),
            News::Released(usage) => return Some(usage),
            News::Refused(_) | News::Broken(_) | News::NodeLost(_) => return None,
            _ => {}
        }
    }
}

/// Its address is free only once the node has closed its port.
impl Drop for Instance {
    fn drop(&mut self) {
        let (service, link) = (self.service.clone(), self.link.take());
        let Some(member) = self.member.take().filter(|_| !service.stage.borrow().is_final()) else {
            return;
        };
        spawn_local(async move {
            if let Some(mut link) = link {
                service.router.borrow_mut().kill(link.session);
                drain(&mut link, &mut Transcript::new(None)).await;
            }
            service.networks.leave(&member).await;
        });
    }
}
