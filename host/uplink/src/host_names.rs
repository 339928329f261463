//! How the host itself looks names up.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostNames {
    /// Asked in turn. They are reached from the host, so its loopback will do.
    pub servers: Vec<SocketAddr>,
    /// Answered without asking. A loopback address stands for `host.bulkhead.internal`.
    pub hosts: Vec<(String, IpAddr)>,
}

impl HostNames {
    /// From the text of `/etc/resolv.conf` and of `/etc/hosts`. Like the C library, it passes over
    /// lines that make no sense, and asks the loopback if no server is named.
    pub fn parse(resolv_conf: &str, hosts: &str) -> Self {
        let mut servers: Vec<_> = lines(resolv_conf)
            .filter_map(|mut words| {
                (words.next()? == "nameserver").then(|| server(words.next()?))?
            })
            .collect();
        if servers.is_empty() {
            servers.push((Ipv4Addr::LOCALHOST, 53).into());
        }
        let entries = lines(hosts).filter_map(|mut words| {
            let address = words.next()?.parse().ok()?;
            Some(words.map(move |name| (name.to_owned(), address)))
        });
        HostNames { servers, hosts: entries.flatten().collect() }
    }
}

fn lines(text: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    text.lines().map(|line| line.split(['#', ';']).next().unwrap_or_default().split_whitespace())
}

/// A link-local server is written with its interface, as in `fe80::1%eth0`.
fn server(word: &str) -> Option<SocketAddr> {
    let Some((address, zone)) = word.split_once('%') else {
        return Some(SocketAddr::new(word.parse().ok()?, 53));
    };
    let index = zone.parse().ok().or_else(|| crate::tap::interface_index(zone))?;
    Some(SocketAddrV6::new(address.parse().ok()?, 53, 0, index).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_nonsense_are_passed_over() {
        let names = HostNames::parse(
            "# nameserver 192.0.2.9\nsearch a\nnameserver 192.0.2.1 ; x\nnameserver what\n\
             nameserver\nnameserver fe80::1%7\n",
            "192.0.2.2 one two # three\nnonsense here\n\n",
        );
        assert_eq!(names.servers, ["192.0.2.1:53", "[fe80::1%7]:53"].map(|s| s.parse().unwrap()));
        let address = "192.0.2.2".parse().unwrap();
        assert_eq!(names.hosts, [("one".to_owned(), address), ("two".to_owned(), address)]);
    }

    #[test]
    fn without_a_server_the_loopback_is_asked() {
        assert_eq!(HostNames::parse("", "").servers, ["127.0.0.1:53".parse().unwrap()]);
    }
}
