//! What happens to all compartments when a node starts, and before it stops.

use std::rc::Rc;
use std::time::Duration;

use tokio::task::{JoinSet, spawn_local};
use tokio::time::sleep;

use super::Client;
use crate::daemon::service::Service;
use crate::state::Record;

/// More at once would share the node's CPUs so thinly that they missed their deadlines.
const SAVES_AT_ONCE: usize = 32;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Starts those whose restart policy says so.
pub fn revive_all(service: &Rc<Service>) {
    for Record { id, spec, .. } in service.records.to_revive().unwrap_or_default() {
        service.networks.expect(&spec);
        let (service, nobody) = (service.clone(), Rc::new(Client::default()));
        nobody.dismiss();
        spawn_local(async move { super::start(&service, &id, None, &nobody).await.is_ok() });
    }
}

/// Kills every compartment that has files to save or volumes, in the way that saves its files. It gives up
/// on a node that hangs.
pub async fn save_all(service: &Service) {
    let mut kept: Vec<_> = service.live.borrow().values().cloned().collect();
    kept.retain(|each| each.saves_files() || each.has_volumes());
    let save = async {
        let mut saves = JoinSet::new();
        for compartment in kept {
            if saves.len() == SAVES_AT_ONCE {
                saves.join_next().await;
            }
            compartment.stop(Some(Duration::ZERO));
            saves.spawn_local(async move { compartment.gone().await });
        }
        saves.join_all().await;
    };
    let hang = async {
        while service.probe().await.is_some() {
            sleep(PROBE_INTERVAL).await;
        }
    };
    tokio::select! {
        biased;
        () = save => {}
        () = hang => {}
    }
}
