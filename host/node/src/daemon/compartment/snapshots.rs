//! The templates that users have named. They last as long as their node.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::Phase;
use crate::daemon::service::Service;
use crate::daemon::template::{PATIENCE, Sitting, Template};
use crate::state::{self, Snapshot, Spec, Status, check_name};

#[derive(Default)]
pub struct Snapshots(RefCell<BTreeMap<String, (Snapshot, Rc<Template>)>>);

impl Snapshots {
    pub fn list(&self) -> Vec<Snapshot> {
        self.0.borrow().values().map(|(snapshot, _)| snapshot.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Result<(Snapshot, Rc<Template>)> {
        self.0.borrow().get(name).cloned().ok_or_else(|| Snapshot::not_found(name))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.0.borrow_mut().remove(name).map(drop).ok_or_else(|| Snapshot::not_found(name))
    }

    pub fn clear(&self) {
        self.0.take();
    }

    /// `what` is something that is to be removed.
    pub fn check_unused(&self, what: &str, uses: impl Fn(&Spec) -> bool) -> Result<()> {
        match self.0.borrow().values().find(|(snapshot, _)| uses(&snapshot.spec)) {
            Some((user, _)) => {
                bail!("{what} is in use by the snapshot {}; remove that first", user.name)
            }
            None => Ok(()),
        }
    }

    fn check_free(&self, name: &str) -> Result<()> {
        ensure!(
            !self.0.borrow().contains_key(name),
            "the snapshot {name} exists already; remove it with `bulkhead rms`"
        );
        Ok(())
    }
}

pub async fn snapshot(service: &Rc<Service>, of: &str, name: &str) -> Result<()> {
    check_name(name)?;
    service.snapshots.check_free(name)?;
    let compartment = service.live.borrow().get(&service.records.resolve(of)?).cloned();
    let not_running = || format!("compartment {of} is not running");
    let compartment = compartment.with_context(not_running)?;
    let Phase::Running(session) = compartment.settled().await else { bail!(not_running()) };
    let check = || {
        let status = compartment.record.borrow().state.status;
        ensure!(status != Status::Paused, "compartment {of} is paused; unpause it first");
        ensure!(
            compartment.record.borrow().spec.pod.is_none(),
            "compartment {of} is in a pod, which no clone could go on with"
        );
        ensure!(
            !service.router.borrow().has_jobs(session),
            "compartment {of} is running an `exec`, a `cp` or a `commit`, which no clone could go \
             on with; wait until that has ended"
        );
        ensure!(
            compartment.record.borrow().spec.overlay.is_none(),
            "compartment {of} has its root from a container engine, which no clone could go on with"
        );
        if let Some(mount) = compartment.record.borrow().spec.mounts.first() {
            bail!("compartment {of} has mounted {mount}, which no clone could go on with");
        }
        ensure!(
            !compartment.storage.has_disk(),
            "compartment {of} has spilled files to disk, which no clone could go on with; give it \
             more memory, or run it with `--storage-opt size=0`"
        );
        Ok(())
    };
    let cannot = || format!("cannot take a snapshot of {of}");
    check()?;
    let patience = PATIENCE * compartment.slowness();
    let sitting = Sitting::begin(service, session, patience).await.with_context(cannot)?;
    check()?;
    let record = compartment.record.borrow().clone();
    let taken = sitting.take(compartment.images.clone(), record.spec.budget.as_deref());
    let template = taken.await.with_context(cannot)?;

    service.snapshots.check_free(name)?;
    let (name, created) = (name.to_owned(), state::now());
    let snapshot =
        Snapshot { name: name.clone(), compartment: record.name, created, spec: record.spec };
    service.snapshots.0.borrow_mut().insert(name, (snapshot, template));
    Ok(())
}
