//! A frozen copy of a compartment in the node, of which others start as clones.

use std::rc::{Rc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_abi::control::{Request, Snapshot};
use tokio::time::timeout;
use zerocopy::IntoBytes;

use super::link::Ended;
use super::service::Service;
use super::session::Session;
use super::window::Images;
use crate::features::{Feature, require};

/// How long a personality that has all the CPU it needs may take to keep still.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// Dropping it removes the copy. Its clones go on.
pub struct Template {
    pub number: u32,
    pub images: Images,
    service: Weak<Service>,
}

/// A compartment that keeps still until this is dropped.
pub struct Sitting<'a> {
    service: &'a Rc<Service>,
    session: u32,
    number: u32,
}

impl<'a> Sitting<'a> {
    pub async fn begin(service: &'a Rc<Service>, session: u32, patience: Duration) -> Result<Self> {
        require(Feature::Snapshots)?;
        let number = service.router.borrow_mut().next_number();
        let number = number.context("the node has used every session number; stop it")?;
        let asked = service.router.borrow_mut().update(session, |it| it.keep_still(number));
        let still = asked
            .ok_or(Ended)?
            .context("it is ending, or another snapshot of it is being taken")?;
        let sitting = Self { service, session, number };
        timeout(patience, still).await.ok().context("it did not answer in time")?.or(Err(Ended))?;
        Ok(sitting)
    }

    /// It must not be paused. `images` and `budget` are its own.
    pub async fn take(self, images: Images, budget: Option<&str>) -> Result<Rc<Template>> {
        let Self { service, session, number } = self;
        let request =
            Snapshot { session, template: number, budget: service.introduce_budget(budget)? };
        let template = Template { number, images, service: Rc::downgrade(service) };
        service.ask(Request::Snapshot, session, request.as_bytes()).await?;
        Ok(Rc::new(template))
    }
}

impl Drop for Sitting<'_> {
    fn drop(&mut self) {
        self.service.router.borrow_mut().update(self.session, Session::end_stillness);
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        if let Some(service) = self.service.upgrade() {
            let supervisor = &mut service.router.borrow_mut().supervisor;
            supervisor.send(Request::RemoveTemplate, &[self.number.as_bytes()]);
        }
    }
}
