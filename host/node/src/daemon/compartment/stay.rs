//! One stay in the node: restore the files, run, save the files, kill.
//!
//! The personality is asked first, since only it can save the files. It is never relied on: every
//! step has a deadline, after which the supervisor ends the compartment.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bulkhead_abi::launch::{LaunchFlags, OrderKind};
use bulkhead_overlay::Incomplete;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::{Client, Compartment, Phase, SIGKILL, until};
use crate::daemon::link::{Link, Opening, Origin};
use crate::daemon::network::Port;
use crate::daemon::news::News;
use crate::daemon::session::Session;
use crate::daemon::storage::Grants;
use crate::protocol::{Attach, Input, Reply};
use crate::state::{Exit, State, Usage};

/// How long a personality gets to act on `SIGKILL`.
const KILL_GRACE: Duration = Duration::from_secs(3);
const GRACE_STEPS: u32 = 12;

pub(super) struct Stay<'a> {
    compartment: &'a Compartment,
    client: &'a Client,
    attach: Option<Attach>,
    timed_out: Cell<bool>,
    /// What the personality said, before it lingered and was killed.
    noticed: Cell<Option<Exit>>,
}

pub(super) struct End {
    pub exit: Exit,
    /// For the record.
    pub error: Option<String>,
    /// For the command, in place of an exit.
    pub failure: Option<String>,
    pub usage: Option<Usage>,
    /// Until the compartment has been released.
    pub link: Option<Link>,
}

enum Files {
    Saved,
    NotMounted(anyhow::Error),
    NotRestored(anyhow::Error),
    NotSaved(anyhow::Error),
}

impl<'a> Stay<'a> {
    pub fn new(compartment: &'a Compartment, client: &'a Client, attach: Option<Attach>) -> Self {
        Self { compartment, client, attach, timed_out: Cell::new(false), noticed: Cell::new(None) }
    }

    /// An error means that nothing ran.
    pub async fn run(self, port: &Port) -> Result<End> {
        let compartment = self.compartment;
        let (kept, has_changes) = (compartment.saves_files(), compartment.has_changes());
        let mut flags = compartment.pod_flags();
        flags.set(LaunchFlags::NOTIFY, kept || self.attach.is_none_or(|it| it.announce));
        flags.set(LaunchFlags::LINGER, compartment.lingers());
        flags.set(LaunchFlags::HELD, has_changes);
        let mut link = compartment.launch(flags, self.attach.unwrap_or_default(), port).await?;
        let session = link.session;
        if self.attach.is_some() {
            self.client.attach(session);
        }

        let ((started, on_start), (ended, on_end)) = (oneshot::channel(), oneshot::channel());
        let (last, files) = tokio::join!(self.listen(&mut link, started, ended), async {
            on_start.await.ok()?;
            let files = self.steer(session, has_changes, on_end).await;
            compartment.phase.send_replace(Phase::Busy);
            compartment.service.router.borrow_mut().kill(session);
            Some(files)
        });
        compartment.session.set(None);

        let (exit, failure) = match last {
            News::Exited(exit) => (self.noticed.get().unwrap_or(exit), None),
            News::NodeLost(reason) => (Exit::NodeLost, Some(reason)),
            News::Broken(reason) => {
                (Exit::Garbled, Some(format!("the compartment failed: {reason}")))
            }
            News::Refused(reason) => bail!(reason),
            news => bail!("the node said {news:?} out of turn"),
        };
        let error = match files {
            Some(Files::NotMounted(error)) if exit == Exit::Killed => return Err(error),
            Some(Files::NotRestored(error)) if !kept && exit == Exit::Killed => return Err(error),
            _ if !kept || compartment.wish.borrow().discard => None,
            Some(Files::Saved) => None,
            _ if exit == Exit::NodeLost => Some(State::LOST.to_owned()),
            Some(Files::NotRestored(error)) => {
                return Err(error.context("cannot restore its files"));
            }
            Some(Files::NotSaved(_))
                if matches!(exit, Exit::BadMountPoint { .. } | Exit::BadImage) =>
            {
                None
            }
            Some(Files::NotSaved(error)) if error.is::<Incomplete>() => Some(error.to_string()),
            Some(Files::NotSaved(error)) => Some(format!(
                "the compartment's files could not be saved, and are as when it last started: \
                 {error:#}"
            )),
            // It ended by itself before it had its mounts.
            Some(Files::NotMounted(_)) | None => failure.clone(),
        };
        let was_killed = matches!(exit, Exit::Signal(SIGKILL) | Exit::Killed);
        let exit = if was_killed && self.timed_out.get() { Exit::TimedOut } else { exit };
        Ok(End { exit, error, link: failure.is_none().then_some(link), failure, usage: None })
    }

    /// Passes news on to the log and the command, and returns the last.
    async fn listen(
        &self,
        link: &mut Link,
        started: oneshot::Sender<()>,
        ended: oneshot::Sender<()>,
    ) -> News {
        let (compartment, client) = (self.compartment, self.client);
        let (mut started, mut ended) = (Some(started), Some(ended));
        loop {
            match link.next().await {
                News::Started => {
                    let _ = started.take().map(|started| started.send(()));
                    client.tell(&Reply::Started);
                }
                News::Running if self.attach.is_none() => client.conclude(&Reply::Running),
                News::Running if self.attach.is_some_and(|it| it.announce) => {
                    client.tell(&Reply::Running)
                }
                News::Output(stream, bytes) => {
                    // A full disk costs the log, and not the compartment.
                    let _ = compartment.log.borrow_mut().append(stream, &bytes);
                    compartment.log_changed.notify_waiters();
                    match client.is_attached() {
                        true => client.tell(&Reply::Output(stream, bytes)),
                        false => link.send(Input::Consumed(stream, bytes.len() as u32)),
                    }
                }
                News::StdinCredit(count) => client.tell(&Reply::StdinCredit(count)),
                News::StdinClosed => client.tell(&Reply::StdinClosed),
                News::NoNetwork => client.tell(&Reply::NoNetwork),
                News::OutOfMemory => {
                    client.tell(&Reply::OutOfMemory);
                    if compartment.record.borrow().spec.dies_whole {
                        link.send(Input::Signal(SIGKILL));
                    }
                }
                News::Ended(exit) if compartment.lingers() => {
                    self.noticed.set(Some(exit));
                    let _ = ended.take().map(|ended| ended.send(()));
                }
                News::Running | News::Ended(_) => {}
                last => return last,
            }
        }
    }

    /// Returns when the compartment has ended, or is to be killed.
    async fn steer(&self, session: u32, has_changes: bool, ended: oneshot::Receiver<()>) -> Files {
        let compartment = self.compartment;
        if let Err(error) = compartment.storage.equip(&compartment.service, session).await {
            return Files::NotMounted(error);
        }
        if has_changes {
            if let Err(error) = compartment.restore(session).await {
                return Files::NotRestored(error);
            }
            let go = |session: &mut Session| session.order(OrderKind::Go, 0);
            compartment.service.router.borrow_mut().update(session, go);
        }
        compartment.phase.send_replace(Phase::Running(session));
        // A stop that came before there was anything to signal.
        if compartment.wish.borrow().stop {
            compartment.service.send(session, Input::Signal(compartment.stop_signal()));
        }
        let saved = async {
            tokio::select! {
                biased;
                ended = ended => ended.ok().context("it was ended without warning")?,
                () = self.enforce(session) => bail!("it did not answer when it was killed"),
            }
            compartment.phase.send_replace(Phase::Busy);
            compartment.wake(session);
            compartment.end_members().await;
            if compartment.saves_files() { compartment.save(session).await } else { Ok(()) }
        };
        saved.await.map_or_else(Files::NotSaved, |()| Files::Saved)
    }

    /// Returns when only the supervisor is left to end the compartment.
    async fn enforce(&self, session: u32) {
        let compartment = self.compartment;
        let timeout = compartment.record.borrow().spec.timeout;
        let abandoned = async {
            if self.attach.is_none() {
                return pending().await;
            }
            self.client.gives_up().await;
            compartment.record.borrow_mut().state.stopped_by_user = true;
            compartment.service.router.borrow_mut().update(session, Session::forgive_output);
        };
        tokio::select! {
            () = until(timeout.and_then(|time| Instant::now().checked_add(time))) => {
                self.timed_out.set(true);
            }
            () = compartment.doomed() => {}
            () = abandoned => {}
        }
        if compartment.lingers() {
            compartment.phase.send_replace(Phase::Busy);
            compartment.wake(session);
            compartment.service.send(session, Input::Signal(SIGKILL));
            // A terminal must drain before the files can be saved, even if nobody reads it.
            for _ in 0..GRACE_STEPS {
                compartment.service.router.borrow_mut().update(session, Session::forgive_output);
                sleep(KILL_GRACE * compartment.slowness() / GRACE_STEPS).await;
            }
        }
    }
}

impl Compartment {
    /// Whether there is more to do in the node once its first process has ended.
    fn lingers(&self) -> bool {
        self.saves_files() || self.record.borrow().spec.pod.is_some()
    }

    /// The caller must equip it once it has started, and end its storage whatever happens.
    pub(super) async fn launch(
        &self,
        flags: LaunchFlags,
        attach: Attach,
        port: &Port,
    ) -> Result<Link> {
        let (is_in_pod, head) =
            (flags.contains(LaunchFlags::POD), self.record.borrow().spec.head().cloned());
        if let Some(head) = head.filter(|_| is_in_pod) {
            return self.join(&head, flags, attach.terminal_size).await;
        }
        let commons = is_in_pod.then(Rc::default);
        self.commons.replace(commons.as_ref().map(Rc::downgrade).unwrap_or_default());
        let mounts = self.record.borrow().spec.mounts.clone();
        let grants = Grants::gather(&self.service, mounts, commons.as_deref()).await?;
        if self.wish.borrow().discard {
            bail!("it was removed");
        }
        let origin = self
            .template
            .take()
            .map_or_else(|| Origin::Images(self.images.clone()), Origin::Template);
        let (terminal_size, (asker, asks)) = (attach.terminal_size, mpsc::channel(1));
        let (asker, mounts) = (Some(asker), &grants.sessions[..]);
        let opening =
            Opening { flags, terminal_size, port, invocation: None, asker, commons, mounts };
        let spec = &self.record.borrow().spec;
        let link = Link::start(&self.service, spec, &origin, opening)?;
        self.storage.begin(&self.service, link.session, (grants, spec.spill), asks);
        self.session.set(Some(link.session));
        Ok(link)
    }
}
