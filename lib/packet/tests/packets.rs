//! Every address here is tried on the rule itself. No packet is sent.

use std::net::IpAddr;

use bulkhead_abi::network::{HOST_V4, HOST_V6, MAX_RULES, Rule, SERVICE_V4, SERVICE_V6};
use bulkhead_packet::{Endpoint, HEADERS_SIZE, Headers, ICMP_V4, Ip, Place, Policy, TCP, UDP};
use proptest::prelude::*;

fn ip(text: &str) -> Ip {
    text.parse::<IpAddr>().unwrap().into()
}

fn rule(network: Ip, prefix: u8) -> Rule {
    Rule { address: network.octets(), prefix, protocol: 0, first_port: 0, last_port: u16::MAX }
}

fn reaches(policy: &Policy, ip: Ip) -> bool {
    policy.allows(Place::of(ip), TCP, Endpoint { ip, port: 80 })
}

/// Unconfined, with rules for everything, and with a name that resolves there.
fn generous(ip: Ip) -> Policy {
    let mut policy = Policy::new(false, vec![rule(ip, 0), rule(ip, 96), rule(ip, 127)]);
    policy.admit(rule(ip, 128)).unwrap();
    policy
}

#[test]
fn a_restricted_address_opens_only_to_a_rule_for_itself() {
    let ranges = "169.254.0.0 169.254.169.254 169.254.255.255 fe80:: fe80::1 febf:ffff::1 \
                  fd00:ec2::254 fd00:ec2:ffff::1";
    for ip in ranges.split(' ').map(ip).chain([Ip::v4(HOST_V4), Ip::v6(HOST_V6)]) {
        assert!(!reaches(&generous(ip), ip), "{}", IpAddr::from(ip));
        assert!(reaches(&Policy::new(true, vec![rule(ip, 128)]), ip));
    }
}

#[test]
fn no_rule_opens_an_address_that_is_nowhere() {
    let ranges = "0.0.0.0 0.255.255.255 127.0.0.0 127.0.0.1 127.255.255.255 224.0.0.0 \
                  239.255.255.255 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ff00:: ff02::1";
    for ip in ranges.split(' ').map(ip) {
        assert!(!reaches(&generous(ip), ip), "{}", IpAddr::from(ip));
        assert!(!reaches(&Policy::new(false, vec![rule(ip, 128)]), ip));
    }
}

#[test]
fn the_addresses_beside_those_are_ordinary() {
    let beside = "1.0.0.0 126.255.255.255 128.0.0.0 169.253.255.255 169.255.0.0 223.255.255.255 \
                  2001:db8::1 fe7f:ffff::1 fd00:ec3::";
    for ip in beside.split(' ').map(ip) {
        assert!(reaches(&Policy::new(false, vec![]), ip), "{}", IpAddr::from(ip));
        assert!(!reaches(&Policy::new(true, vec![]), ip));
    }
}

#[test]
fn the_service_is_open_to_all_and_only_named_networks_have_neighbours() {
    let closed = Policy::new(true, vec![]);
    assert!(reaches(&closed, Ip::v4(SERVICE_V4)) && reaches(&closed, Ip::v6(SERVICE_V6)));
    let places =
        [(3, 3), (0, 0), (3, 4), (0, 3)].map(|(ours, theirs)| Place::of_port(ours, theirs));
    assert_eq!(places, [Place::Ordinary, Place::Restricted, Place::Restricted, Place::Restricted]);
}

#[test]
fn a_rule_covers_its_own_range_version_protocol_and_ports() {
    let narrow =
        Rule { protocol: TCP, first_port: 80, last_port: 81, ..rule(ip("192.0.2.0"), 120) };
    let policy = Policy::new(true, vec![narrow, rule(ip("::"), 0)]);
    let allows = |protocol, to, port| {
        policy.allows(Place::Ordinary, protocol, Endpoint { ip: ip(to), port })
    };
    assert!(allows(TCP, "192.0.2.0", 80) && allows(TCP, "192.0.2.255", 81));
    assert!(allows(UDP, "2001:db8::1", 9));
    assert!(!allows(TCP, "192.0.3.0", 80) && !allows(UDP, "192.0.2.1", 80));
    assert!(!allows(TCP, "192.0.2.1", 79) && !allows(TCP, "192.0.2.1", 82));
    assert!(!allows(ICMP_V4, "192.0.2.1", 0));
}

#[test]
fn the_address_that_was_admitted_longest_ago_is_forgotten() {
    let (mut policy, address) = (Policy::new(true, vec![]), |n| Ip(ip("2001:db8::").0 + n as u128));
    for number in (0..MAX_RULES).chain([0, MAX_RULES]) {
        policy.admit(rule(address(number), 128)).unwrap();
    }
    assert_eq!(
        [0, 1, 2, MAX_RULES].map(|n| reaches(&policy, address(n))),
        [true, false, true, true]
    );
}

fn segment(is_v4: bool) -> Vec<u8> {
    let tcp = [0, 1, 0, 80, 0, 0, 0, 0, 0, 0, 0, 0, 0x50, 2, 0, 0, 0, 0, 0, 0];
    let v4 = [0x45, 0, 0, 40, 0, 0, 0x40, 0, 64, TCP, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2];
    let addresses = [ip("2001:db8::1").octets(), ip("2001:db8::2").octets()];
    let v6 = [&[0x60, 0, 0, 0, 0, 20, TCP, 64], addresses.as_flattened()].concat();
    [if is_v4 { &v4[..] } else { &v6 }, &tcp].concat()
}

#[test]
fn only_plain_whole_packets_have_headers() {
    let parse = |is_v4, at: usize, bytes: &[u8]| {
        let mut packet = segment(is_v4);
        packet[at..][..bytes.len()].copy_from_slice(bytes);
        Headers::parse(&packet, packet.len())
    };
    for (is_v4, to) in [(true, "192.0.2.2"), (false, "2001:db8::2")] {
        let headers = parse(is_v4, 0, &[]).unwrap();
        assert_eq!(headers.destination, Endpoint { ip: ip(to), port: 80 });
        assert!(headers.opens_connection());
    }
    // Options, two wrong lengths, a first and a later fragment, a tunnel, and the other ICMP.
    for (at, byte) in [(0, 0x46), (3, 39), (3, 41), (6, 0x20), (7, 1), (9, 4), (9, 58)] {
        assert_eq!(parse(true, at, &[byte]), None, "{byte} at {at}");
    }
    // A wrong length, three extensions, and the other ICMP.
    for (at, byte) in [(5, 21), (6, 0), (6, 43), (6, 44), (6, 1)] {
        assert_eq!(parse(false, at, &[byte]), None, "{byte} at {at}");
    }
    for at in [8, 24] {
        assert_eq!(parse(false, at, &ip("192.0.2.1").octets()), None);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4096))]

    #[test]
    fn the_parser_never_panics_and_needs_only_the_first_bytes(
        is_v4: bool,
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..6),
        kept in 0..=60usize,
        claimed in prop_oneof![Just(40), Just(60), 0..70usize, any::<usize>()],
    ) {
        let mut packet = segment(is_v4);
        changes.iter().for_each(|(index, byte)| *index.get_mut(&mut packet) = *byte);
        let first = |count: usize| Headers::parse(&packet[..count.min(packet.len())], claimed);
        prop_assert_eq!(first(HEADERS_SIZE), first(usize::MAX));
        prop_assert!(first(kept).is_none_or(|headers| Some(headers) == first(usize::MAX)));
    }
}
