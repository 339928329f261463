use std::net::IpAddr;

use zerocopy::IntoBytes;

use super::netlink::{Attributes, Body, messages};
use super::records::{Address, Link, Neighbour, Records, Route};
use super::shape::{MAX_ROUTES, Shape};
use crate::{Hop, Mac};

const ETH0: u32 = 2;
const MAC: Mac = [0x0a, 0x58, 0, 0, 0, 7];

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// The family and the bytes.
fn encoded(text: &str) -> (u8, Vec<u8>) {
    match ip(text) {
        IpAddr::V4(v4) => (libc::AF_INET as u8, v4.octets().into()),
        IpAddr::V6(v6) => (libc::AF_INET6 as u8, v6.octets().into()),
    }
}

fn link(index: u32, name: &str, kind: u16, flags: i32) -> Body {
    Body([[0, kind].as_bytes(), [index, flags as u32, 0].as_bytes()].concat())
        .with_text(libc::IFLA_IFNAME, name)
        .with(libc::IFLA_ADDRESS, MAC)
        .with(libc::IFLA_MTU, 1500_u32.to_ne_bytes())
}

fn address(text: &str, prefix: u8) -> Body {
    let (family, bytes) = encoded(text);
    Body([[family, prefix, 0, 0], ETH0.to_ne_bytes()].concat()).with(libc::IFA_ADDRESS, bytes)
}

fn route(to: &str, prefix: u8, kind: u8) -> Body {
    let (family, bytes) = encoded(to);
    let header = Body(vec![family, prefix, 0, 0, libc::RT_TABLE_MAIN, 0, 0, kind, 0, 0, 0, 0]);
    if prefix == 0 { header } else { header.with(libc::RTA_DST, bytes) }
}

fn direct(to: &str, prefix: u8) -> Body {
    route(to, prefix, libc::RTN_UNICAST).with(libc::RTA_OIF, ETH0.to_ne_bytes())
}

fn via(to: &str, prefix: u8, gateway: &str) -> Body {
    direct(to, prefix).with(libc::RTA_GATEWAY, encoded(gateway).1)
}

fn neighbour(text: &str, state: u16) -> Body {
    let (family, bytes) = encoded(text);
    let header = [&[family, 0, 0, 0], ETH0.as_bytes(), [state, 0].as_bytes()].concat();
    Body(header).with(libc::NDA_DST, bytes).with(libc::NDA_LLADDR, MAC)
}

fn pod(routes: &[Body]) -> Records {
    let links = [
        link(1, "lo", libc::ARPHRD_LOOPBACK, libc::IFF_UP | libc::IFF_LOOPBACK),
        link(ETH0, "eth0", libc::ARPHRD_ETHER, libc::IFF_UP),
        link(3, "tunl0", libc::ARPHRD_TUNNEL, libc::IFF_NOARP),
    ];
    let addresses = [address("10.0.0.7", 24), address("fe80::7", 64)];
    Records {
        links: links.iter().map(|it| Link::parse(&it.0).unwrap()).collect(),
        addresses: addresses.iter().map(|it| Address::parse(&it.0).unwrap()).collect(),
        routes: routes.iter().map(|it| Route::parse(&it.0).unwrap()).collect(),
        ..Records::default()
    }
}

#[test]
fn an_idle_tunnel_and_a_link_local_address_do_not_count() {
    let shape = Shape::of(&pod(&[via("::", 0, "fe80::1")])).unwrap();
    assert_eq!((shape.mac, shape.v4, shape.v6), (MAC, Some(([10, 0, 0, 7].into(), 24)), None));
    assert_eq!(shape.gateways(), (None, None));
}

#[test]
fn the_longest_prefix_goes_first_and_then_the_lowest_metric() {
    let metric = |body: Body, metric: u32| body.with(libc::RTA_PRIORITY, metric.to_ne_bytes());
    let routes = [
        metric(via("0.0.0.0", 0, "10.0.0.2"), 200),
        metric(via("0.0.0.0", 0, "10.0.0.1"), 100),
        route("10.9.0.0", 16, libc::RTN_PROHIBIT),
        direct("10.0.0.0", 24),
    ];
    let shape = Shape::of(&pod(&routes)).unwrap();
    let hops: Vec<_> = shape.routes.iter().map(|route| route.hop).collect();
    let [first, second] = ["10.0.0.1", "10.0.0.2"].map(ip).map(Hop::Gateway);
    assert_eq!(hops, [Hop::Direct, Hop::Nowhere, first, second]);
    assert_eq!(shape.gateways(), (Some([10, 0, 0, 1].into()), None));
}

#[test]
fn a_routes_mtu_lowers_the_interfaces() {
    let with_mtu = |mtu: u32| {
        let route = via("0.0.0.0", 0, "10.0.0.1");
        Shape::of(&pod(&[route.nest(libc::RTA_METRICS, |it| it.with(2, mtu.to_ne_bytes()))]))
    };
    assert_eq!([1450, 9000].map(|mtu| with_mtu(mtu).unwrap().mtu), [1450, 1500]);
    assert_eq!(with_mtu(500).unwrap_err(), "its MTU of 500 is below 576");
}

#[test]
fn an_address_with_a_peer_is_the_local_one() {
    let entry = address("10.0.0.1", 32).with(libc::IFA_LOCAL, [10, 0, 0, 7]);
    assert_eq!(Address::parse(&entry.0).unwrap().subnet.address, ip("10.0.0.7"));
}

#[test]
fn only_permanent_neighbours_and_the_main_table_are_read() {
    let read = |state| Neighbour::parse(&neighbour("169.254.1.1", state).0).map(|it| it.address);
    assert_eq!([libc::NUD_PERMANENT, libc::NUD_STALE].map(read), [Some(ip("169.254.1.1")), None]);
    let mut local = direct("10.0.0.7", 32);
    local.0[4] = libc::RT_TABLE_LOCAL;
    assert!(Route::parse(&local.0).is_none());
}

#[test]
fn a_route_that_cannot_be_followed_is_named() {
    let plain = || route("10.9.0.0", 16, libc::RTN_UNICAST);
    let mut by_source = direct("10.9.0.0", 16);
    by_source.0[2] = 8;
    for (entry, why) in [
        (plain().with(libc::RTA_MULTIPATH, [0; 8]), "has several next hops"),
        (plain().with(libc::RTA_VIA, [0; 18]), "has a gateway of the other IP version"),
        (plain().with(libc::RTA_ENCAP, [0; 4]), "encapsulates its packets"),
        (plain().with(libc::RTA_OIF, 1_u32.to_ne_bytes()), "does not lead through eth0"),
        (route("10.9.0.0", 16, libc::RTN_LOCAL), "is not a unicast route"),
        (by_source, "depends on more than the destination"),
    ] {
        assert_eq!(Shape::of(&pod(&[entry])), Err(format!("its route to 10.9.0.0/16 {why}")));
    }
    let many = vec![direct("10.0.0.0", 24); MAX_ROUTES + 1];
    assert_eq!(Shape::of(&pod(&many)).unwrap_err(), "it has more than 1024 routes");
}

#[test]
fn an_interface_must_be_ethernet_and_have_an_address() {
    let mut records = pod(&[]);
    records.addresses.remove(0);
    assert_eq!(Shape::of(&records).unwrap_err(), "its interface eth0 has no address");
    records.links[1] = Link::parse(&link(ETH0, "wg\x1b", libc::ARPHRD_NONE, 1).0).unwrap();
    assert_eq!(Shape::of(&records).unwrap_err(), "its interface wg\\x1b is not Ethernet");
}

#[test]
fn what_is_cut_short_or_claims_no_length_ends_the_reading() {
    let whole = link(ETH0, "eth0", libc::ARPHRD_ETHER, 0).0;
    assert!((0..whole.len()).all(|length| Link::parse(&whole[..length]).is_none()));
    assert_eq!(Attributes(&[0; 64]).get(1), None);

    let message = |length: u32| [length, 16, 7, 0, 0].as_bytes().to_vec();
    for last in [0, 15, 24] {
        let datagram = [message(20), message(last)].concat();
        assert_eq!(messages(&datagram).collect::<Vec<_>>(), [(16, 7, &[0; 4][..])]);
    }
}
