//! How a member comes into its pod, and how the members go when the head does.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::launch::LaunchFlags;
use bulkhead_abi::network::Interface;
use tokio::sync::mpsc;

use super::{Compartment, Phase};
use crate::daemon::link::Link;
use crate::daemon::storage::{Commons, Grants};
use crate::state::{Id, Pod, Status, Supplies};

impl Compartment {
    pub(super) fn pod_flags(&self) -> LaunchFlags {
        match self.record.borrow().spec.pod {
            None => LaunchFlags::empty(),
            Some(Pod::Member { shares_processes: true, .. }) => {
                LaunchFlags::POD | LaunchFlags::SHARES_PROCESSES
            }
            Some(_) => LaunchFlags::POD,
        }
    }

    pub(super) fn head(&self) -> Option<Rc<Self>> {
        self.service.live.borrow().get(self.record.borrow().spec.head()?).cloned()
    }

    pub(super) fn members(&self) -> Vec<Rc<Self>> {
        let record = self.record.borrow();
        if record.spec.pod != Some(Pod::Head) {
            return Vec::new();
        }
        let is_member = |it: &&Rc<Self>| it.record.borrow().spec.head() == Some(&record.id);
        self.service.live.borrow().values().filter(is_member).cloned().collect()
    }

    /// With the head's session.
    async fn find_pod(&self, head: &Id) -> Result<(u32, Rc<Commons>)> {
        let not_running = || format!("its pod's head, {}, is not running", head.short());
        let head = self.service.live.borrow().get(head).cloned().with_context(not_running)?;
        let phase = head.settled().await;
        let record = head.record.borrow();
        ensure!(
            record.spec.pod == Some(Pod::Head),
            "compartment {} is not the head of a pod; start one with --new-pod",
            record.name
        );
        ensure!(record.state.status != Status::Paused, "its pod is paused; unpause it first");
        let session = if let Phase::Running(session) = phase { Some(session) } else { None };
        session.zip(head.commons.borrow().upgrade()).with_context(not_running)
    }

    /// As `launch`, but it is equipped first, so that its personality never waits for that.
    pub(super) async fn join(&self, head: &Id, flags: LaunchFlags, size: u32) -> Result<Link> {
        let (service, mounts) = (&self.service, self.record.borrow().spec.mounts.clone());
        let (pod, commons) = tokio::select! {
            found = self.find_pod(head) => found?,
            () = self.doomed() => bail!("it was stopped"),
        };
        let _turn = commons.turn.lock().await;
        let grants = Grants::gather(service, mounts, Some(&commons)).await?;
        // Only the head is asked for a disk.
        let (sessions, (_, asks)) = (grants.sessions.clone(), mpsc::channel(1));
        self.storage.begin(service, pod, (grants, Default::default()), asks);
        self.storage.equip(service, pod).await?;
        let image = commons.image(service, pod, &self.images.root).await?;
        ensure!(!self.wish.borrow().discard, "it was removed");

        let (spec, supplies) = (&self.record.borrow().spec, Supplies { mounts: &sessions, image });
        let launch = spec.launch_with(flags, size, Interface::default(), supplies)?;
        let link = Link::member(service, pod, (&launch, spec.limits.into()))?;
        self.session.set(Some(link.session));
        Ok(link)
    }

    /// For a head whose first process has ended. It lingers, so that they can save their files.
    pub(super) async fn end_members(&self) {
        self.commons.take();
        let members = self.members();
        members.iter().for_each(|member| member.stop(Some(Duration::ZERO)));
        for member in members {
            member.gone().await;
        }
    }
}
