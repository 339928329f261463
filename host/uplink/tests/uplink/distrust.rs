//! Nothing that the node says is believed. Each test has a namespace, where all that could be
//! reached by mistake is its own.

use std::net::{SocketAddr, UdpSocket};

use bulkhead_abi::network::{HOST_V4, Rule, SERVICE_V4};
use bulkhead_packet::{Ip, UDP};
use bulkhead_tcp::{End, Phase};

use crate::guest::Guest;
use crate::namespace::{self, ip};
use crate::packets::{self, pattern};
use crate::rig::{ALICE, BOB, Rig, Who, udp_socket, via_host};
use crate::streams::{all_are_over, echo, listen};

fn heard(socket: &UdpSocket) -> Vec<String> {
    socket.set_nonblocking(true).unwrap();
    let mut buffer = [0; 100];
    let next =
        || socket.recv(&mut buffer).ok().map(|n| String::from_utf8_lossy(&buffer[..n]).into());
    std::iter::from_fn(next).collect()
}

#[test]
fn only_what_the_policy_allows_leaves() {
    namespace::inside(|| {
        for address in ["192.0.2.1", "192.0.2.2", "10.87.0.11", "10.87.1.99"] {
            ip(&format!("address add {address}/32 dev lo"));
        }
        let (server, _) = udp_socket("0.0.0.0:7");
        let mut confined = BOB.member();
        let address = Ip::v4([192, 0, 2, 1].into()).octets();
        confined.spec.confined = 1;
        confined.rules =
            vec![Rule { address, prefix: 128, protocol: UDP, first_port: 7, last_port: 7 }];
        let rig = Rig::new([ALICE.member(), confined]);
        let cases = [
            (ALICE, "192.0.2.2:7", None),
            (ALICE, "10.87.0.1:7", Some((3, 13))),
            (ALICE, "127.0.0.1:7", Some((3, 13))),
            (ALICE, "10.87.0.2:7", Some((3, 3))),
            (ALICE, "10.87.0.11:7", Some((3, 1))),
            (ALICE, "10.87.1.99:7", Some((3, 1))),
            (BOB, "192.0.2.1:7", None),
            (BOB, "192.0.2.1:8", Some((3, 13))),
            (BOB, "192.0.2.2:7", Some((3, 13))),
        ];
        for (who, to, error) in cases {
            rig.send_udp(who, to.parse().unwrap(), to.as_bytes());
            assert_eq!(rig.drain(who).first().and_then(|frame| frame.icmp()), error, "{to}");
        }
        assert_eq!(heard(&server), ["192.0.2.2:7", "192.0.2.1:7"]);

        let mut guest = Guest::new(&rig, BOB);
        guest.connect(listen("192.0.2.1:7").1, b"");
        guest.run_until(all_are_over);
        assert_eq!(guest.programs[0].phase(), Phase::Over(End::Refused));
        assert_eq!(guest.others[0].icmp(), Some((3, 13)));
    });
}

#[test]
fn a_forged_source_or_an_unknown_sender_gets_nowhere() {
    namespace::inside(|| {
        let (server, address) = udp_socket("127.0.0.1:0");
        let (rig, stranger) = (Rig::new([ALICE.trusted(), BOB.trusted()]), Who(0, 99));
        for (sender, source) in [(ALICE, BOB), (stranger, BOB), (stranger, stranger), (BOB, BOB)] {
            let packet = packets::udp((source.v4(), 1).into(), via_host(address), b"from Bob");
            rig.send(sender, &packet);
        }
        assert!(rig.drain(ALICE).is_empty());
        assert_eq!(heard(&server), ["from Bob"]);
    });
}

#[test]
fn arp_is_answered_for_all_but_members() {
    let rig = Rig::new([ALICE.member(), BOB.member()]);
    for target in [ALICE.v4(), BOB.v4(), HOST_V4] {
        let start = [8, 6, 0, 1, 8, 0, 6, 4, 0, 1];
        let (mac, own) = (ALICE.mac(), ALICE.v4().octets());
        rig.send_frame(
            &[&[0xff; 6][..], &mac, &start, &mac, &own, &[0; 6], &target.octets()].concat(),
        );
    }
    let [answer] = &rig.drain(ALICE)[..] else { panic!("there should be one answer") };
    assert_eq!((answer.kind, answer.packet[7]), (0x0806, 2));
    assert_eq!(answer.packet[14..18], HOST_V4.octets());
}

/// Each of the frames with a few bytes changed, and now and then cut short, many times over.
pub fn mangled(frames: &[Vec<u8>]) -> impl Iterator<Item = Vec<u8>> {
    let mut state = 1u64;
    let mut below = move |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    frames.iter().cycle().take(10_000).map(move |frame| {
        let mut frame = frame.clone();
        for _ in 0..=below(3) {
            let at = below(frame.len());
            frame[at] = below(256) as u8;
        }
        frame.truncate(1 + below(10 * frame.len()));
        frame
    })
}

#[test]
fn garbage_harms_only_its_sender() {
    namespace::inside(|| {
        let rig = Rig::new([ALICE.trusted(), BOB.trusted()]);
        rig.pid();
        let mut packets = Vec::new();
        for (listener, address) in ["127.0.0.1:0", "[::1]:0"].map(listen) {
            echo(listener, 100);
            let (to, from) = (via_host(address), ALICE.facing(address, 9));
            packets.push(packets::syn(from, to));
            packets.push(packets::udp(from, to, &pattern(9)));
            packets.push(packets::ping(from.ip(), to.ip(), 1, b""));
        }
        let (from, resolver) = ((ALICE.v4(), 9).into(), SocketAddr::from((SERVICE_V4, 53)));
        packets.push(packets::udp(from, resolver, &crate::resolver::query("a.localhost", 1)));
        packets.push(packets::syn(from, resolver));
        let frame = |packet: &Vec<u8>| packets::frame([2, 0x43, 0, 0, 0, 0], ALICE.mac(), packet);
        for (count, frame) in mangled(&packets.iter().map(frame).collect::<Vec<_>>()).enumerate() {
            rig.send_frame(&frame);
            if count % 100 == 0 {
                rig.drain(BOB);
            }
        }
        rig.send_frame(&[]);
        rig.drain(BOB);
        assert_eq!(rig.log.try_recv().ok(), None);
    });
}
