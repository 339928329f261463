use std::net::{IpAddr, SocketAddr};

use bulkhead_abi::network::{HOST_V4, HOST_V6};
use bulkhead_packet::{ICMP_V4, Place, Policy, TCP, UDP};

use super::*;

fn access(rules: &[&str]) -> Access {
    let allowed = rules.iter().map(|rule| rule.parse().unwrap()).collect();
    Access { confined: true, allowed, ..Access::default() }
}

/// Asks the switch's own policy.
fn passes(rules: &[&str], protocol: u8, to: &str) -> bool {
    let to: SocketAddr = to.parse().unwrap();
    let to = bulkhead_packet::Endpoint { ip: to.ip().into(), port: to.port() };
    Policy::new(true, access(rules).rules()).allows(Place::of(to.ip), protocol, to)
}

#[test]
fn a_rule_is_stored_in_a_form_that_means_the_same() {
    for (given, stored) in [
        ("Example.COM.", "example.com"),
        ("*.example.com:443/TCP", "*.example.com:443/tcp"),
        ("*:80-90", "*:80-90"),
        ("192.0.2.0/24:53/udp", "192.0.2.0/24:53/udp"),
        ("192.0.2.1/32", "192.0.2.1"),
        ("::ffff:192.0.2.1", "192.0.2.1"),
        ("2001:db8::1:80", "2001:db8::1:80"),
        ("[2001:db8::1]:80", "[2001:db8::1]:80"),
        ("2001:db8::/32:80", "[2001:db8::/32]:80"),
        ("[2001:db8::/32]/udp", "2001:db8::/32/udp"),
        ("::/0", "::/0"),
    ] {
        let rule: Allowance = given.parse().unwrap();
        assert_eq!(rule.to_string(), stored);
        assert_eq!(stored.parse::<Allowance>().unwrap(), rule);
    }
}

#[test]
fn a_mistyped_rule_is_refused() {
    let rules = "a..b a:0 a:65536 a:9-8 a: :80 a:+80 a/sctp a/ https://a a,b *a.com a.*.com *. -a \
                 192.0.2.256 192.0.2 192.0.2.1/24 192.0.2.0/33 [::2 [::2]80 0.0.0.0 224.0.0.1 \
                 127.0.0.2 127.0.0.0/8 169.254.0.0/16 fe80::/10 \u{1b}[m é.com";
    for rule in rules.split(' ').chain([""]) {
        assert!(rule.parse::<Allowance>().is_err(), "{rule:?}");
    }
}

#[test]
fn a_rule_passes_its_addresses_ports_and_protocol_alone() {
    let rules = ["192.0.2.0/25:80-81/tcp", "2001:db8::1"];
    assert!(passes(&rules, TCP, "192.0.2.127:81"));
    assert!(!passes(&rules, TCP, "192.0.2.128:81"));
    assert!(!passes(&rules, TCP, "192.0.2.1:82"));
    assert!(!passes(&rules, UDP, "192.0.2.1:80"));
    assert!(passes(&rules, UDP, "[2001:db8::1]:9"));
    assert!(!passes(&rules, UDP, "[2001:db8::2]:9"));
    assert!(passes(&["192.0.2.1"], ICMP_V4, "192.0.2.1:0"));
}

#[test]
fn every_name_for_the_hosts_loopback_opens_it_and_no_wide_rule_does() {
    for host in [IpAddr::from(HOST_V4), HOST_V6.into()] {
        let to = SocketAddr::new(host, 80).to_string();
        for name in
            "localhost 127.0.0.1 [::1] host.bulkhead.internal host.docker.internal".split(' ')
        {
            assert!(passes(&[&format!("{name}:80")], TCP, &to));
            assert!(!passes(&[&format!("{name}:81")], TCP, &to));
        }
        assert!(!passes(&["*", "0.0.0.0/0", "::/0", "10.87.0.0/16"], TCP, &to));
    }
    assert!(!passes(&["*:80"], TCP, "169.254.0.9:80"));
    assert!(passes(&["*:80"], TCP, "[2001:db8::1]:80"));
    assert!(passes(&["169.254.0.9"], TCP, "169.254.0.9:80"));
}

#[test]
fn ports_are_published_in_all_of_dockers_forms() {
    let describe = |each: Publication| {
        let host_ports = each.host_ports.map_or("any".to_owned(), |ports| ports.to_string());
        format!("{} {host_ports} {}/{}", each.host_address, each.port, each.protocol)
    };
    for (given, meant) in [
        ("80", "127.0.0.1 any 80/tcp"),
        ("0:80", "127.0.0.1 any 80/tcp"),
        ("8080:80/udp", "127.0.0.1 8080 80/udp"),
        ("0.0.0.0::80", "0.0.0.0 any 80/tcp"),
        ("[::1]:8080:80", "::1 8080 80/tcp"),
        ("::1:8080:80", "::1 8080 80/tcp"),
        ("8080-8089:80", "127.0.0.1 8080-8089 80/tcp"),
        ("65534-65535:80-81", "127.0.0.1 65534 80/tcp, 127.0.0.1 65535 81/tcp"),
    ] {
        let all: Vec<_> = Publication::parse(given).unwrap().into_iter().map(describe).collect();
        assert_eq!(all.join(", "), meant);
    }
    for bad in
        ["", "0", "80:", "a:80", "127.0.0.1:80", "a:1:2", "1-2:3-5", "1:2-3", "80/sctp", "80/8"]
    {
        assert!(Publication::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_packet_takes_five_milliseconds_of_the_rate_within_bounds() {
    let mtu = |rate| Access { rate, ..Access::default() }.mtu();
    assert_eq!([0, 1000, 1_250_000, 1 << 40].map(mtu), [65_520, 1500, 6250, 65_520]);
}

#[test]
fn the_pool_is_shared_out_without_overlap_until_it_is_empty() {
    let mut networks = vec![Network::nat()];
    let named = |number: usize| Blueprint { name: format!("n{number}"), ..Blueprint::default() };
    while let Ok(network) = named(networks.len()).settle(&networks) {
        networks.push(network);
    }
    assert_eq!(networks.len(), 1 + 48);
    let second = networks.remove(2);
    assert_eq!(second.subnet.to_string(), "10.87.68.0/22");
    assert_eq!(second.gateway_v6().unwrap().to_string(), "fd62:756c:6b00:2::a57:4401");
    let next = named(99).settle(&networks).unwrap();
    assert_eq!((next.subnet, next.number), (second.subnet, second.number));
}
