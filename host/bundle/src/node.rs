//! The node that a bundle's compartment runs in.

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Reply, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::Spec;

/// Starts one if need be. As on Linux, a quota beyond its CPUs is no error.
pub fn await_node(home: &Home, spec: &mut Spec) -> Result<()> {
    if let Reply::Ready(node) = client::request(home, &Wishes::default(), &Request::AwaitReady)?.1
        && let Some(cpus) = node.cpus
    {
        spec.limits.quota = spec.limits.quota.min(1000 * u64::from(cpus));
        spec.limits.check_against(cpus)?;
    }
    Ok(())
}
