//! `port`, and published ports as `ps` shows them.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::state::State;
use bulkhead_node::state::network::{Binding, Ports, Protocol};

use crate::output;

#[derive(clap::Args)]
pub struct Options {
    compartment: String,
    /// Print only where this port of the compartment's is published
    #[arg(value_name = "PORT[/udp]", value_parser = selection)]
    port: Option<(Ports, Protocol)>,
}

fn selection(text: &str) -> Result<(Ports, Protocol)> {
    let (ports, protocol) = Protocol::split_off(text)?;
    Ok((Ports::parse(ports)?, protocol.unwrap_or(Protocol::Tcp)))
}

pub fn list(home: &Home, options: &Options) -> Result<()> {
    let record = client::find(home, &options.compartment)?;
    let mut bindings = of(&record.state).to_vec();
    let Some((ports, protocol)) = options.port else {
        return bindings.iter().try_for_each(|Binding { protocol, port, host }| {
            output::line(format_args!("{port}/{protocol} -> {host}"))
        });
    };
    bindings.retain(|each| each.protocol == protocol && ports.each().contains(&each.port));
    ensure!(
        !bindings.is_empty(),
        "no public port {ports}/{protocol} is published for {}",
        record.name
    );
    bindings.iter().try_for_each(|each| output::line(each.host))
}

pub fn of(state: &State) -> &[Binding] {
    state.endpoint.as_ref().map_or(&[], |endpoint| &endpoint.ports)
}

/// As in `127.0.0.1:8080-8081->80-81/tcp, [::1]:53->53/udp`.
pub fn summary(bindings: &[Binding]) -> String {
    let follows = |one: &Binding, next: &Binding| {
        (one.protocol, one.host.ip()) == (next.protocol, next.host.ip())
            && one.port.checked_add(1) == Some(next.port)
            && one.host.port().checked_add(1) == Some(next.host.port())
    };
    let describe = |run: &[Binding]| {
        let (first, last) = (run[0], run[run.len() - 1]);
        let host_ports = Ports { first: first.host.port(), last: last.host.port() };
        let ports = Ports { first: first.port, last: last.port };
        match first.host.ip() {
            IpAddr::V4(address) => format!("{address}:{host_ports}->{ports}/{}", first.protocol),
            IpAddr::V6(address) => format!("[{address}]:{host_ports}->{ports}/{}", first.protocol),
        }
    };
    bindings.chunk_by(follows).map(describe).collect::<Vec<_>>().join(", ")
}
