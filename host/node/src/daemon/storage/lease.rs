//! A compartment's hold on a volume's file server.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use tokio::time::timeout;

use super::server::{FileServer, PATIENCE, Phase};
use crate::daemon::service::Service;

/// Why a compartment's writes to its volumes may not all be there.
#[derive(Debug, thiserror::Error)]
pub enum Undurable {
    #[error(
        "the file server of the volume {0} ended early, so writes that were not synced may be lost"
    )]
    ServerEnded(String),
    #[error("the volume {0} has failed: {1}")]
    Failed(String, String),
    #[error("its writes to volumes were not yet durable after {} seconds", PATIENCE.as_secs())]
    Late,
}

/// Dropping the last one kills the server.
pub struct Lease(Rc<FileServer>);

impl Lease {
    /// Creates the volume if there is none. Also returns the session of its server.
    pub async fn take(service: &Rc<Service>, name: &str) -> Result<(Self, u32)> {
        let take = async {
            loop {
                let lease = Self::on(FileServer::of(service, name));
                let is_settled =
                    |phase: &Phase| matches!(phase, Phase::Serving(_) | Phase::Gone(_));
                match lease.0.phase_where(is_settled).await {
                    Phase::Serving(session) => return Ok((lease, session)),
                    Phase::Gone(Some(reason)) => bail!(reason),
                    _ => {}
                }
            }
        };
        let late = || format!("the volume {name} did not open in time; see `bulkhead node logs`");
        timeout(PATIENCE, take).await.ok().with_context(late)?
    }

    fn on(server: Rc<FileServer>) -> Self {
        server.leases.set(server.leases.get() + 1);
        Self(server)
    }

    /// For when its compartment has been released. After the last, the future waits until the volume
    /// is free. It fails if the server has not lasted, or has complained.
    pub fn end(self, service: &Service) -> impl Future<Output = Result<(), Undurable>> + use<> {
        let server = self.0.clone();
        let has_lasted = matches!(*server.phase.borrow(), Phase::Serving(session) if !service.router.borrow().has_exited(session));
        drop(self);
        async move {
            server.phase_where(|phase| *phase != Phase::Closing).await;
            match (server.complaint.borrow().text(), server.name.clone()) {
                (text, name) if !text.is_empty() => Err(Undurable::Failed(name, text)),
                (_, name) => has_lasted.then_some(()).ok_or(Undurable::ServerEnded(name)),
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.set(self.0.leases.get() - 1);
        if self.0.leases.get() == 0 {
            self.0.close();
        }
    }
}
