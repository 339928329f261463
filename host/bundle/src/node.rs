//! The node that a bundle's compartment runs in.

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Reply, Request};
use bulkhead_node::settings::Wishes;
use bulkhead_node::state::Spec;

/// Starts one if need be.
pub fn await_node(home: &Home, spec: &Spec) -> Result<()> {
    match client::request(home, &Wishes::default(), &Request::AwaitReady)?.1 {
        Reply::Ready(node) => node.cpus.map_or(Ok(()), |cpus| spec.limits.check_against(cpus)),
        _ => Ok(()),
    }
}
