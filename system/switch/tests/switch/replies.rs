use bulkhead_abi::network::PortSpec;

use crate::rig::*;

const CLIENT: usize = 1;
const SERVER: usize = 2;

fn confined_server() -> Rig {
    let mut rig = Rig::new(&[1]);
    rig.open(PortSpec { confined: 1, ..spec(SERVER, 1) }, &[]).unwrap();
    rig
}

#[test]
fn a_confined_server_answers_tcp_but_opens_nothing() {
    let (mut rig, client, server) = (confined_server(), (v4(CLIENT), 999), (v4(SERVER), 80));
    assert_eq!(rig.route(SERVER, &tcp(server, client, SYN | ACK)), None);
    assert_eq!(rig.route(CLIENT, &tcp(client, server, SYN)), Some(SERVER));
    assert_eq!(rig.route(SERVER, &tcp(server, client, SYN | ACK)), Some(CLIENT));
    for flags in (0..=255).filter(|flags| flags & (SYN | ACK) == SYN) {
        assert_eq!(rig.route(SERVER, &tcp(server, client, flags)), None);
    }
    assert_eq!(rig.route(SERVER, &tcp((server.0, 81), client, ACK)), None);
    assert_eq!(rig.route(SERVER, &udp(server, client, b"")), None);
}

#[test]
fn a_datagram_is_answered_only_between_the_same_ports() {
    let (mut rig, caller, server) = (confined_server(), (WORLD, 999), (v4(SERVER), 53));
    rig.route(UPLINK, &frame(SERVER, 0x0800, &udp(caller, server, b"")));
    assert_eq!(rig.route(SERVER, &udp(server, caller, b"")), Some(UPLINK));
    assert_eq!(rig.route(SERVER, &udp(server, (WORLD, 998), b"")), None);
    assert_eq!(rig.route(SERVER, &udp((server.0, 54), caller, b"")), None);
}

#[test]
fn a_ping_is_answered_but_not_returned() {
    for (address, request, reply) in [(v4 as fn(_) -> _, 8, 0), (v6, 128, 129)] {
        let (mut rig, client, server) = (confined_server(), address(CLIENT), address(SERVER));
        rig.route(CLIENT, &icmp(client, server, request, 5));
        rig.route(CLIENT, &icmp(client, server, reply, 6));
        let mut route =
            |kind, identifier| rig.route(SERVER, &icmp(server, client, kind, identifier));
        assert_eq!(
            [route(reply, 5), route(reply, 6), route(request, 5)],
            [Some(CLIENT), None, None]
        );
    }
}

#[test]
fn a_server_answers_a_caller_from_another_network_but_not_its_successor() {
    let (mut rig, server, client) = (Rig::new(&[1]), (v4(1), 53), (v4(2), 999));
    rig.open(spec(2, 2), &[rule(server.0, 53)]).unwrap();
    assert_eq!(rig.route(2, &udp(client, server, b"")), Some(1));
    assert_eq!(rig.route(1, &udp(server, client, b"")), Some(2));
    rig.switch.close(2);
    rig.open(spec(2, 2), &[]).unwrap();
    assert_eq!(rig.route(1, &udp(server, client, b"")), None);
}

#[test]
fn a_peer_that_fills_the_table_forgets_only_its_own_old_calls() {
    let (mut rig, client, server) = (confined_server(), (v4(CLIENT), 999), (v4(SERVER), 80));
    rig.route(CLIENT, &tcp(client, server, SYN));
    for port in 1..=5000 {
        rig.route(UPLINK, &frame(SERVER, 0x0800, &udp((WORLD, port), server, b"")));
    }
    assert_eq!(rig.route(SERVER, &tcp(server, client, ACK)), Some(CLIENT));
    let mut is_known = |port: &u16| rig.route(SERVER, &udp(server, (WORLD, *port), b"")).is_some();
    assert_eq!((4500..=5000).filter(&mut is_known).count(), 501);
    assert_eq!((1..3000).filter(is_known).count(), 0);
}
