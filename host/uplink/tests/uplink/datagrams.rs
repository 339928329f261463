//! UDP and ping through NAT, and published UDP ports.

use std::net::{IpAddr, SocketAddr};

use bulkhead_abi::network::{SERVICE_V4, SERVICE_V6};
use bulkhead_uplink::{Member, Protocol, Published};

use crate::namespace::{self, ip};
use crate::packets::{self, pattern};
use crate::rig::{ALICE, BOB, Rig, publishing, udp_socket, via_host, wait};

#[test]
fn datagrams_of_every_size_go_out_and_come_back() {
    let (rig, mut buffer) = (Rig::new([ALICE.trusted()]), vec![0; 1 << 16]);
    for (server, address) in ["127.0.0.1:0", "[::1]:0"].map(udp_socket) {
        for payload in [0, 1, 1473, 65_507].map(pattern) {
            rig.send_udp(ALICE, via_host(address), &payload);
            let (length, client) = server.recv_from(&mut buffer).unwrap();
            server.send_to(&buffer[..length], client).unwrap();
            let answer = rig.receive();
            assert_eq!((answer.to, answer.source()), (ALICE.mac(), via_host(address)));
            assert!(answer.payload() == payload);
        }
    }
}

#[test]
fn a_closed_port_is_reported() {
    let rig = Rig::new([ALICE.trusted()]);
    for (address, error) in [("127.0.0.1:0", (3, 3)), ("[::1]:0", (1, 4))] {
        // It hears only itself.
        let (socket, address) = udp_socket(address);
        socket.connect(address).unwrap();
        rig.send_udp(ALICE, via_host(address), b"anyone?");
        let answer = rig.receive();
        assert_eq!(answer.icmp(), Some(error));
        let ports = [5000, address.port()].map(u16::to_be_bytes);
        assert!(answer.payload()[answer.headers().transport..].starts_with(ports.as_flattened()));
    }
}

#[test]
fn a_published_port_answers_each_client_from_the_address_that_it_called() {
    namespace::inside(|| {
        for (bound, called, client) in
            [("0.0.0.0:7", "127.0.0.9:7", "127.0.0.1:0"), ("[::]:7", "[::1]:7", "[::1]:0")]
        {
            let bind = || Published::bind(Protocol::Udp, bound.parse().unwrap(), 53).unwrap();
            let rig = Rig::new([Member { published: vec![bind()], ..ALICE.member() }]);
            let clients = [b"one", b"two"].map(|word| (udp_socket(client).0, word));
            for (client, word) in &clients {
                client.connect(called).unwrap();
                client.send(*word).unwrap();
            }
            for call in [rig.receive(), rig.receive()] {
                assert_eq!(call.source().ip(), SERVICE_V4);
                let from = call.headers().destination.into();
                assert_eq!(from, (ALICE.v4(), 53).into());
                rig.send(ALICE, &packets::udp(from, call.source(), call.payload()));
            }
            wait(rig.uplink.remove_member(ALICE.v4())).unwrap();
            for (client, word) in clients {
                let mut answer = [0; 3];
                client.recv(&mut answer).unwrap();
                assert_eq!(&answer, word);
            }
            bind();
        }
    });
}

#[test]
fn frames_wait_while_the_link_is_full() {
    let (rig, payload) = (Rig::new([ALICE.member()]), pattern(60_000));
    let ping = |number| packets::ping(ALICE.v4().into(), SERVICE_V4.into(), number, &payload);
    (0..60).for_each(|number| rig.send(ALICE, &ping(number)));
    for number in 0..60u16 {
        assert_eq!(rig.receive().packet[24..26], number.to_be_bytes());
    }
}

#[test]
fn a_member_that_keeps_the_link_full_starves_no_other() {
    const WINDOW: usize = 50;
    let (bob, address) = publishing(BOB, Protocol::Udp, 7);
    let rig = Rig::new([ALICE.member(), bob]);
    let ping = packets::ping(ALICE.v4().into(), SERVICE_V4.into(), 1, &pattern(60_000));
    (0..WINDOW).for_each(|_| rig.send(ALICE, &ping));
    udp_socket("127.0.0.1:0").0.send_to(b"for Bob", address).unwrap();
    let mut unanswered = WINDOW;
    let is_bobs_turn = |_| {
        while unanswered < WINDOW && rig.offer(ALICE, &ping) {
            unanswered += 1;
        }
        unanswered -= 1;
        rig.receive().to == BOB.mac()
    };
    assert!((0..10 * WINDOW).any(is_bobs_turn));
}

#[test]
fn a_member_with_too_many_flows_loses_only_its_idle_ones() {
    namespace::inside(|| {
        let rig = Rig::new([ALICE.trusted(), BOB.trusted()]);
        let [(server, address), (_sink, sink)] = ["127.0.0.1:0"; 2].map(udp_socket);
        let seen_as = |who| {
            rig.send_udp(who, via_host(address), b"");
            server.recv_from(&mut []).unwrap().1
        };
        let (pid, before) = (rig.pid(), [ALICE, BOB].map(seen_as));
        for port in 10_000..16_000 {
            rig.send(ALICE, &packets::udp((ALICE.v4(), port).into(), via_host(sink), b""));
            if port % 1000 == 0 {
                seen_as(ALICE);
            }
        }
        assert_eq!([ALICE, BOB].map(seen_as), before);
        assert!(std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() < 4200);
    });
}

#[test]
fn pings_are_answered_by_the_service_and_through_the_host() {
    namespace::inside(|| {
        ip("address add 192.0.2.1/32 dev lo");
        ip("address add 2001:db8::1/128 dev lo nodad");
        let rig = Rig::new([ALICE.member()]);
        let ping = |to: IpAddr| {
            let from = ALICE.facing(SocketAddr::new(to, 0), 0).ip();
            rig.send(ALICE, &packets::ping(from, to, 0x1234, b"odd"));
            rig.receive()
        };
        let outside = ["192.0.2.1", "2001:db8::1"].map(|address| address.parse().unwrap());
        assert_eq!(ping(outside[0]).icmp(), Some((3, 13)));
        std::fs::write("/proc/sys/net/ipv4/ping_group_range", "0 0").unwrap();
        for to in [SERVICE_V4.into(), SERVICE_V6.into(), outside[0], outside[1]] {
            let answer = ping(to);
            assert_eq!(answer.icmp(), Some((if to.is_ipv4() { 0 } else { 129 }, 0)));
            assert_eq!(answer.source().ip(), to);
            assert!(answer.packet.ends_with(b"\x12\x34\0\x01odd"));
        }
    });
}
