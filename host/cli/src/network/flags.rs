//! The flags of `run` that grant a network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::network::MAX_LISTED_SERVERS;
use bulkhead_node::state::network::{
    Access, Allowance, NAT, Publication, Selection, cannot_join, check_domain_name,
};
use bulkhead_uplink::{Namespace, NamespaceError};

use super::{DNS_PORT, rate};

/// An alias, so that clap takes it for one value.
pub type Publications = Vec<Publication>;

#[derive(clap::Args)]
pub struct NetworkFlags {
    /// The network to join: none, nat, a named one, or ns:PATH for a namespace's [default: none]
    #[arg(long, alias = "net", value_name = "NETWORK", value_parser = Selection::parse)]
    network: Option<Selection>,
    /// Publish a port on the host, on 127.0.0.1 unless an address is given
    #[arg(short, long, value_name = "[[IP:]HOST:]PORT[/udp]", value_parser = Publication::parse)]
    publish: Vec<Publications>,
    /// Reach only this: a name, *.name, an address, a subnet, localhost, or * for all but the host
    #[arg(long, value_name = "TARGET[:PORT[-PORT]][/tcp|/udp]")]
    allow: Vec<Allowance>,
    /// Limit the traffic in each direction, as in 10mbit or 1MB/s
    #[arg(long, value_name = "RATE", value_parser = rate::parse)]
    bandwidth: Option<u64>,
    /// Ask this name server instead of the host's
    #[arg(long, value_name = "IP[:PORT]", value_parser = name_server)]
    dns: Vec<SocketAddr>,
    /// One more name by which its neighbours find it
    #[arg(long, alias = "net-alias", value_name = "NAME", value_parser = alias)]
    network_alias: Vec<String>,
    /// Its IPv4 address on a named network
    #[arg(long, value_name = "IP")]
    ip: Option<Ipv4Addr>,
}

impl NetworkFlags {
    /// `None` is no network.
    pub fn settle(&self) -> Result<Option<Access>> {
        let implying = first_given([
            ("-p", !self.publish.is_empty()),
            ("--allow", !self.allow.is_empty()),
            ("--bandwidth", self.bandwidth.is_some()),
        ]);
        let for_named = first_given([
            ("--ip", self.ip.is_some()),
            ("--network-alias", !self.network_alias.is_empty()),
        ]);
        let dns = first_given([("--dns", !self.dns.is_empty())]);
        let name = match (&self.network, implying, for_named, dns) {
            (Some(Selection::Namespace(path)), ..) => return self.joining(path),
            (Some(Selection::Named(name)), ..) => name,
            (_, _, Some(flag), _) => {
                bail!("{flag} needs a named network; make one with `bulkhead network create`")
            }
            (Some(Selection::Nat), ..) | (None, Some(_), ..) => NAT,
            (_, Some(flag), ..) => bail!("{flag} and `--network none` conflict"),
            (.., Some(flag)) => bail!("{flag} needs a network, such as `--network nat`"),
            _ => return Ok(None),
        };
        let only_serves = self.network.is_none() && !self.publish.is_empty();
        let access = Access {
            name: name.to_owned(),
            address: self.ip,
            aliases: self.network_alias.clone(),
            confined: (only_serves || !self.allow.is_empty())
                && !self.allow.iter().any(Allowance::is_everything),
            allowed: self.allow.clone(),
            published: self.publish.concat(),
            rate: self.bandwidth.unwrap_or_default(),
            name_servers: self.dns.clone(),
            namespace: None,
        };
        access.check_limits()?;
        Ok(Some(access))
    }

    fn joining(&self, path: &Path) -> Result<Option<Access>> {
        if let Some(flag) = first_given([
            ("-p", !self.publish.is_empty()),
            ("--allow", !self.allow.is_empty()),
            ("--ip", self.ip.is_some()),
            ("--network-alias", !self.network_alias.is_empty()),
        ]) {
            bail!(
                "{flag} and `--network ns:PATH` conflict: whoever set the namespace up decides that"
            );
        }
        let is_usual =
            |server: &SocketAddr| server.port() == DNS_PORT && !server.ip().is_loopback();
        ensure!(
            self.dns.len() <= MAX_LISTED_SERVERS && self.dns.iter().all(is_usual),
            "in a network namespace, --dns takes up to {MAX_LISTED_SERVERS} servers, on port \
             {DNS_PORT} and not on a loopback"
        );
        if Namespace::open(path).is_ok_and(|namespace| namespace.is_own()) {
            return Err(NamespaceError::Hosts).context(cannot_join(path));
        }
        let Some(access) = Access::joining(path)? else {
            let tuning =
                [("--bandwidth", self.bandwidth.is_some()), ("--dns", !self.dns.is_empty())];
            return first_given(tuning).map_or(Ok(None), |flag| {
                bail!("{flag} needs a network, and the namespace at {path:?} has only a loopback")
            });
        };
        let (rate, name_servers) = (self.bandwidth.unwrap_or_default(), self.dns.clone());
        Ok(Some(Access { rate, name_servers, ..access }))
    }
}

fn first_given<const N: usize>(flags: [(&'static str, bool); N]) -> Option<&'static str> {
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}

fn name_server(text: &str) -> Result<SocketAddr> {
    let usual = text.parse().map(|address: IpAddr| SocketAddr::new(address, DNS_PORT));
    let server = usual.or_else(|_| text.parse()).ok().context("expected an IP address")?;
    ensure!(server.port() != 0, "expected a port from 1 to 65535");
    Ok(server)
}

fn alias(text: &str) -> Result<String> {
    check_domain_name(text).map(|()| text.to_owned())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: NetworkFlags,
    }

    fn grant(line: &str) -> Result<Option<(String, bool)>> {
        let words = ["run"].into_iter().chain(line.split_whitespace());
        let access = Line::try_parse_from(words)?.flags.settle()?;
        Ok(access.map(|access| (access.name, access.confined)))
    }

    #[test]
    fn nothing_outbound_is_granted_unless_a_flag_asks_for_it() {
        for line in ["", "--network none"] {
            assert_eq!(grant(line).unwrap(), None);
        }
        for line in ["-p 80", "-p 80 --bandwidth 1mbit", "--allow a", "--net nat --allow *:443"] {
            assert_eq!(grant(line).unwrap(), Some((NAT.to_owned(), true)), "{line}");
        }
        for line in ["--net bridge", "--net default -p 80", "--bandwidth 1mbit", "-p 80 --allow *"]
        {
            assert_eq!(grant(line).unwrap(), Some((NAT.to_owned(), false)), "{line}");
        }
    }

    #[test]
    fn a_flag_that_could_have_no_effect_is_refused() {
        for flag in ["-p 80", "--allow a", "--bandwidth 1mbit", "--dns ::1", "--ip 10.0.0.2"] {
            assert!(grant(&format!("--network none {flag}")).is_err(), "{flag}");
            assert!(grant(&format!("--network named {flag}")).is_ok(), "{flag}");
        }
        assert!(grant("--dns ::1").is_err());
        assert!(grant("--network nat --network-alias a").is_err());
    }
}
