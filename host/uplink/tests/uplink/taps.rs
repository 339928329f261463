//! Networks on a tap, with Linux or the test itself at its other end.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::net::UnixDatagram;

use bulkhead_abi::network::{HOST_V4, SERVICE_V4};
use bulkhead_uplink::{Member, Network, Route, Tap, TapError, Wiring, open_tap};

use crate::distrust::mangled;
use crate::guest::Guest;
use crate::namespace::{self, ip};
use crate::packets::{self, pattern, with_checksums};
use crate::rig::{ALICE, PATIENCE, Rig, Who, network, udp_socket, wait};
use crate::streams::{all_are_over, echo, listen};

const CAROL: Who = Who(1, 10);
const DAVE: Who = Who(1, 11);
const GATEWAY: Who = Who(1, 1);
const GATEWAY_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];

fn rig_on(
    device: impl Into<std::os::fd::OwnedFd>,
    members: impl IntoIterator<Item = Member>,
) -> Rig {
    let routes = [GATEWAY.v4().into(), GATEWAY.v6().into()].map(Route::default_through).into();
    let wiring = Wiring { routes, mtu: 1500, ..Wiring::default() };
    let tap = Some(Tap { device: device.into(), wiring });
    let rig = Rig::new(members);
    wait(rig.uplink.add_network(Network { tap, ..network(1) })).unwrap();
    rig
}

/// Linux is the gateway, and has addresses beyond the link too.
fn rig_on_linux() -> Rig {
    ip("tuntap add tap0 mode tap");
    let rig = rig_on(open_tap("tap0").unwrap(), [CAROL.member()]);
    ip("link set tap0 up");
    ip(&format!("address add {}/24 dev tap0", GATEWAY.v4()));
    ip(&format!("address add {}/64 dev tap0 nodad", GATEWAY.v6()));
    ip("address add 192.0.2.1/32 dev lo");
    ip("address add 2001:db8::1/128 dev lo nodad");
    rig
}

/// Like a tap, a datagram socket gives one frame to each read.
fn rig_on_a_socket(members: impl IntoIterator<Item = Member>) -> (Rig, UnixDatagram) {
    let (device, wire) = UnixDatagram::pair().unwrap();
    device.set_nonblocking(true).unwrap();
    wire.set_read_timeout(Some(PATIENCE)).unwrap();
    (rig_on(device, members), wire)
}

fn on_the_wire(to: Who, packet: &[u8]) -> Vec<u8> {
    [&[0; 10][..], &packets::frame(to.mac(), GATEWAY_MAC, packet)].concat()
}

fn datagram(from: Ipv4Addr, to: Who, payload: &[u8]) -> Vec<u8> {
    with_checksums(packets::udp((from, 7).into(), (to.v4(), 5000).into(), payload))
}

fn arp_request(target: Who) -> Vec<u8> {
    let (start, own) = ([8, 6, 0, 1, 8, 0, 6, 4, 0, 1], GATEWAY.v4().octets());
    let header = [&[0; 10][..], &[0xff; 6], &GATEWAY_MAC, &start].concat();
    [&header[..], &GATEWAY_MAC, &own, &[0; 6], &target.v4().octets()].concat()
}

#[test]
fn streams_cross_a_tap_through_its_gateway() {
    namespace::inside(|| {
        let (rig, bytes) = (rig_on_linux(), pattern(500_000));
        let mut guest = Guest::with_mtu(&rig, CAROL, 1500);
        for (listener, address) in ["192.0.2.1:0", "[2001:db8::1]:0"].map(listen) {
            echo(listener, 1);
            guest.connect(address, &bytes).finishes = true;
        }
        guest.run_until(all_are_over);
        assert!(guest.programs.iter().all(|program| program.received == bytes));
    });
}

#[test]
fn a_member_is_found_and_large_datagrams_cross_in_fragments() {
    namespace::inside(|| {
        let (rig, mut buffer) = (rig_on_linux(), vec![0; 1 << 16]);
        for address in [GATEWAY.v4().into(), GATEWAY.v6().into()].map(|ip| SocketAddr::new(ip, 7)) {
            let (socket, _) = udp_socket(&address.to_string());
            for payload in [3, 1472, 1473, 60_001].map(pattern) {
                socket.send_to(&payload, CAROL.facing(address, 5000)).unwrap();
                assert!(rig.receive().payload() == payload);
                rig.send_udp(CAROL, address, &payload);
                let length = socket.recv(&mut buffer).unwrap();
                assert!(buffer[..length] == payload);
            }
        }
    });
}

#[test]
fn a_tap_that_cannot_be_had_says_why_and_is_free_after_its_network() {
    namespace::inside(|| {
        assert!(matches!(open_tap("tap0"), Err(TapError::Missing(_))));
        assert!(matches!(open_tap("lo"), Err(TapError::NotATap(_))));
        let rig = rig_on_linux();
        assert!(matches!(open_tap("tap0"), Err(TapError::Busy(_))));
        wait(rig.uplink.remove_network(1)).unwrap();
        open_tap("tap0").unwrap();
    });
}

#[test]
fn nothing_on_a_tap_poses_as_an_insider_or_reaches_another_network() {
    let (rig, wire) = rig_on_a_socket([CAROL.member(), DAVE.member(), ALICE.member()]);
    let mut damaged = datagram(GATEWAY.v4(), CAROL, b"damaged");
    *damaged.last_mut().unwrap() ^= 1;
    let sources = [SERVICE_V4, HOST_V4, DAVE.v4(), ALICE.v4(), Ipv4Addr::LOCALHOST];
    let forged = sources.map(|source| on_the_wire(CAROL, &datagram(source, CAROL, b"forged")));
    let astray =
        [ALICE, CAROL].map(|mac| on_the_wire(mac, &datagram(GATEWAY.v4(), ALICE, b"astray")));
    let last =
        [damaged, datagram(GATEWAY.v4(), CAROL, b"honest")].map(|it| on_the_wire(CAROL, &it));
    for frame in [&forged[..], &astray, &last, &[ALICE, DAVE].map(arp_request)].concat() {
        wire.send(&frame).unwrap();
    }
    assert_eq!(rig.receive().payload(), b"honest");
    let mut answer = [0; 100];
    wire.recv(&mut answer).unwrap();
    assert_eq!(answer[32..42], [&DAVE.mac()[..], &DAVE.v4().octets()].concat());
}

#[test]
fn a_confined_member_may_answer_a_caller_but_not_call() {
    let mut member = CAROL.member();
    member.spec.confined = 1;
    let (rig, wire) = rig_on_a_socket([member]);
    rig.send_udp(CAROL, (GATEWAY.v4(), 7).into(), b"call");
    assert_eq!(rig.receive().icmp(), Some((3, 13)));
    wire.send(&arp_request(CAROL)).unwrap();
    wire.send(&on_the_wire(CAROL, &datagram(GATEWAY.v4(), CAROL, b"call"))).unwrap();
    rig.send_udp(CAROL, rig.receive().source(), b"answer");
    let mut frame = [0; 100];
    let lengths = [(); 2].map(|()| wire.recv(&mut frame).unwrap());
    assert!(frame[..lengths[1]].ends_with(b"answer"));
}

#[test]
fn a_silent_neighbour_is_unreachable() {
    let (rig, _wire) = rig_on_a_socket([CAROL.member()]);
    rig.send_udp(CAROL, (GATEWAY.v4(), 7).into(), b"anyone?");
    assert_eq!(rig.receive().icmp(), Some((3, 1)));
}

#[test]
fn garbage_on_a_tap_harms_nothing() {
    let (rig, wire) = rig_on_a_socket([CAROL.member()]);
    rig.pid();
    let v6 = packets::ping(GATEWAY.v6().into(), CAROL.v6().into(), 1, &CAROL.v6().octets());
    let (mut solicitation, mut fragment) = (v6.clone(), v6.clone());
    (solicitation[7], solicitation[40]) = (255, 135);
    (fragment[6], fragment[40], fragment[43]) = (44, 17, 1);
    let packets = [datagram(GATEWAY.v4(), CAROL, b"x"), v6, solicitation, fragment];
    let mut frames = packets.map(|packet| on_the_wire(CAROL, &packet)).to_vec();
    // These claim that their checksums have been checked.
    frames.iter_mut().for_each(|frame| frame[0] = 2);
    frames.push(arp_request(CAROL));
    for (count, frame) in mangled(&frames).enumerate() {
        wire.send(&frame).unwrap();
        if count % 100 == 0 {
            rig.drain(CAROL);
        }
    }
    wire.send(&on_the_wire(CAROL, &datagram(GATEWAY.v4(), CAROL, b"the end"))).unwrap();
    while !rig.receive().packet.ends_with(b"the end") {}
    assert_eq!(rig.log.try_recv().ok(), None);
}
