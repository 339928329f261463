//! What `inspect` and `network inspect` say of networks. Where Docker has a key, it is Docker's.

use std::collections::BTreeMap;

use bulkhead_node::state::network::{Access, Binding, Endpoint, Network, Publication};
use bulkhead_node::state::{Record, Spec, State};
use serde_json::{Value, json};

use crate::inspect::time;

/// The keys that the flags add to `HostConfig`.
pub fn flags(spec: &Spec) -> [(&'static str, Value); 6] {
    let none = Access { name: "none".to_owned(), ..Access::default() };
    let access = spec.network.as_ref().unwrap_or(&none);
    let asked = access.published.iter().map(|each| {
        let Publication { host_address, host_ports, port, protocol } = each;
        let host = json!({ "HostIp": host_address, "HostPort": text(*host_ports) });
        (format!("{port}/{protocol}"), host)
    });
    let servers = access.name_servers.iter().map(|server| match server.port() {
        super::DNS_PORT => server.ip().to_string(),
        _ => server.to_string(),
    });
    [
        ("NetworkMode", json!(access.name)),
        ("PortBindings", grouped(asked)),
        ("Confined", json!(access.confined)),
        ("Allow", json!(access.allowed)),
        ("Bandwidth", json!(access.rate)),
        ("Dns", servers.collect()),
    ]
}

/// `NetworkSettings`.
pub fn settings(spec: &Spec, state: &State) -> Value {
    let mut settings = addresses(state.endpoint.as_ref());
    let membership = spec.network.iter().map(|access| {
        let mut membership = settings.clone();
        membership["Aliases"] = json!(access.aliases);
        (access.name.clone(), membership)
    });
    settings["Networks"] = membership.collect();
    let bound = super::ports::of(state).iter().map(|Binding { protocol, port, host }| {
        let host = json!({ "HostIp": host.ip(), "HostPort": host.port().to_string() });
        (format!("{port}/{protocol}"), host)
    });
    settings["Ports"] = grouped(bound);
    settings
}

fn addresses(endpoint: Option<&Endpoint>) -> Value {
    let (v4, v6) = endpoint.map(|at| (at.v4, at.v6)).unwrap_or_default();
    json!({
        "IPAddress": text(v4.map(|own| own.addr())),
        "IPPrefixLen": v4.map_or(0, |own| own.prefix_len()),
        "Gateway": text(endpoint.and_then(|at| at.gateway_v4)),
        "GlobalIPv6Address": text(v6.map(|own| own.addr())),
        "GlobalIPv6PrefixLen": v6.map_or(0, |own| own.prefix_len()),
        "IPv6Gateway": text(endpoint.and_then(|at| at.gateway_v6)),
        "Mtu": endpoint.map_or(0, |at| at.mtu),
    })
}

pub fn network(network: &Network, running: &[Record]) -> Value {
    let members = running.iter().filter_map(|Record { id, name, spec, state, .. }| {
        spec.network.as_ref().filter(|access| access.name == network.name)?;
        let Endpoint { v4, v6, .. } = state.endpoint.as_ref()?;
        Some((id.to_string(), json!({ "Name": name, "IPv4Address": v4, "IPv6Address": v6 })))
    });
    json!({
        "Name": network.name,
        "Created": time(network.created),
        "Tap": network.tap,
        "IPAM": { "Config": [
            { "Subnet": network.subnet, "Gateway": text(network.gateway) },
            { "Subnet": network.subnet_v6(), "Gateway": text(network.gateway_v6()) },
        ] },
        "Containers": members.collect::<Value>(),
    })
}

/// Docker writes what is absent as an empty string.
fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn grouped(entries: impl Iterator<Item = (String, Value)>) -> Value {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    entries.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    json!(groups)
}
