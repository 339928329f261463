//! `network create`, `ls`, `inspect` and `rm`.

pub mod describe;
mod flags;
pub mod ports;
pub mod rate;

use std::net::Ipv4Addr;
use std::process::ExitCode;

use anyhow::{Context, Result};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Query, Reply};
use bulkhead_node::state::network::{Blueprint, NAT, Network, Selection};
use ipnet::Ipv4Net;

pub use self::flags::{NetworkFlags, Publications};
use crate::output::{self, Format, Listing};
use crate::{control, inspect, ps};

const DNS_PORT: u16 = 53;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a network, whose members find each other by name
    Create {
        /// Its IPv4 addresses [default: a free /22 of 10.87.0.0/16]
        #[arg(long, value_name = "CIDR", value_parser = subnet)]
        subnet: Option<Ipv4Net>,
        /// Its router [default: the subnet's first address, or on a tap, none]
        #[arg(long, value_name = "IP")]
        gateway: Option<Ipv4Addr>,
        /// Put it on this tap device of the host's, instead of behind NAT
        #[arg(long, value_name = "DEVICE")]
        tap: Option<String>,
        name: String,
    },
    /// List networks
    #[command(alias = "list")]
    Ls(Listing),
    /// Print networks and their running members, as JSON
    Inspect {
        /// Text in which each {{.Name}} or the like is replaced, or json for one line
        #[arg(short, long, value_name = "TEMPLATE")]
        format: Option<String>,
        #[arg(required = true, value_name = "NETWORK")]
        names: Vec<String>,
    },
    /// Remove networks that have no running member
    #[command(alias = "remove")]
    Rm {
        #[arg(required = true, value_name = "NETWORK")]
        names: Vec<String>,
    },
}

fn subnet(text: &str) -> Result<Ipv4Net> {
    text.parse().ok().context("expected an IPv4 subnet, such as 172.30.0.0/16")
}

pub fn execute(home: &Home, command: Command) -> Result<ExitCode> {
    match command {
        Command::Create { subnet, gateway, tap, name } => {
            let blueprint = Blueprint { name: name.clone(), subnet, gateway, tap };
            client::query(home, Query::CreateNetwork(blueprint))?;
            output::line(name)?;
        }
        Command::Ls(Listing { quiet, format }) => list(&all(home)?, quiet, format)?,
        Command::Inspect { format, names } => {
            let (networks, running) = (all(home)?, ps::records(home, false)?);
            return inspect::print_each(&names, format.as_deref(), |name| {
                let is_nat = matches!(Selection::parse(name), Ok(Selection::Nat));
                let position = Network::position(&networks, if is_nat { NAT } else { name })?;
                Ok(describe::network(&networks[position], &running))
            });
        }
        Command::Rm { names } => return control::remove_each(home, names, Query::RemoveNetwork),
    }
    Ok(ExitCode::SUCCESS)
}

fn all(home: &Home) -> Result<Vec<Network>> {
    let replies = client::query(home, Query::Networks)?.into_iter();
    let networks = replies.filter_map(|reply| match reply {
        Reply::Network(network) => Some(network),
        _ => None,
    });
    Ok(networks.collect())
}

fn list(networks: &[Network], quiet: bool, format: Format) -> Result<()> {
    let mut networks = networks.iter();
    match format {
        _ if quiet => networks.try_for_each(|network| output::line(&network.name)),
        Format::Json => networks.try_for_each(|network| output::line(json_row(network))),
        Format::Table => {
            let heading = ["NAME", "SUBNET", "GATEWAY", "TAP"].map(Into::into);
            output::table(&[heading].into_iter().chain(networks.map(table_row)).collect::<Vec<_>>())
        }
    }
}

fn json_row(network: &Network) -> serde_json::Value {
    serde_json::json!({
        "name": network.name,
        "created": network.created / 1_000_000_000,
        "subnet": network.subnet,
        "subnet_v6": network.subnet_v6(),
        "gateway": network.gateway,
        "tap": network.tap,
    })
}

fn table_row(Network { name, subnet, gateway, tap, .. }: &Network) -> [String; 4] {
    let cells = [
        Some(name.clone()),
        Some(subnet.to_string()),
        gateway.map(|gateway| gateway.to_string()),
        tap.as_ref().map(|tap| tap.escape_debug().to_string()),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}
