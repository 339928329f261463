use std::net::IpAddr;

use bulkhead_abi::network::{ADMIT, HOST_V4, PortSpec, Record, SERVICE_V4};
use zerocopy::IntoBytes;

use crate::rig::*;

#[test]
fn only_members_of_one_named_network_reach_each_other() {
    let mut rig = Rig::new(&[0, 0, 7, 7, 8]);
    for (from, to) in (1..=5).flat_map(|from| (1..=5).map(move |to| (from, to))) {
        let expected = ([from, to] == [3, 4] || [from, to] == [4, 3]).then_some(to);
        for address in [v4, v6].into_iter().filter(|_| from != to) {
            let packet = udp((address(from), 1), (address(to), 2), &[9; 300]);
            assert_eq!(rig.route(from, &packet), expected, "from {from} to {to}");
        }
    }
}

#[test]
fn the_uplink_is_told_the_sender_and_the_segment_size() {
    let mut rig = Rig::new(&[0]);
    let packet = tcp((v4(1), 1), (WORLD, 80), ACK);
    rig.queue_record(1, Record { length: 40, segment_size: 0x5b4, refused: 1 }, &packet);
    rig.settle();
    let header = [2, 0x43, 0, 0, 5, 0xb4, 2, 0x42, 10, 88, 0, 1, 8, 0];
    assert_eq!(rig.drain(UPLINK), [[&header, &packet[..]].concat()]);
}

#[test]
fn a_sender_cannot_pass_off_a_packet_as_a_refusal() {
    let mut rig = Rig::new(&[1, 1]);
    let packet = tcp((v4(1), 1), (v4(2), 80), ACK);
    rig.queue_record(1, Record { length: 40, segment_size: 9, refused: 1 }, &packet);
    rig.settle();
    assert_eq!(rig.take(2, 2), [(Record { length: 40, segment_size: 9, refused: 0 }, packet)]);
}

#[test]
fn a_forged_source_is_dropped() {
    let mut rig = Rig::new(&[1, 1, 1]);
    for (from, to) in [(v4(3), v4(2)), (v6(3), v6(2)), (v4(3), WORLD), (SERVICE_V4.into(), v4(2))] {
        rig.assert_dropped(1, &udp((from, 1), (to, 2), b"forged"));
    }
}

#[test]
fn a_confined_port_reaches_only_its_rules_and_the_service() {
    let mut rig = Rig::new(&[1]);
    let confined = PortSpec { confined: 1, ..spec(2, 1) };
    rig.open(confined, &[rule(WORLD, 443), rule(v4(1), 6379)]).unwrap();
    let mut route = |to: IpAddr, port| rig.route(2, &tcp((v4(2), 9), (to, port), SYN));
    assert_eq!([route(WORLD, 443), route(WORLD, 80)], [Some(UPLINK), None]);
    assert_eq!([route(v4(1), 6379), route(v4(1), 22)], [Some(1), None]);
    assert_eq!([route(SERVICE_V4.into(), 53), route(HOST_V4.into(), 443)], [Some(UPLINK), None]);
}

#[test]
fn the_resolver_admits_an_address_for_one_port() {
    let mut rig = Rig::new(&[]);
    for port in [1, 2] {
        rig.open(PortSpec { confined: 1, ..spec(port, 0) }, &[]).unwrap();
    }
    rig.assert_dropped(UPLINK, &frame(1, ADMIT, [rule(v4(2), 80), rule(WORLD, 80)].as_bytes()));
    let mut route = |from, to| rig.route(from, &tcp((v4(from), 9), (to, 80), SYN));
    assert_eq!([route(1, WORLD), route(2, WORLD), route(1, v4(2))], [Some(UPLINK), None, None]);
}

#[test]
fn the_uplink_cannot_speak_for_a_port_or_for_loopback() {
    let mut rig = Rig::new(&[1, 1]);
    let arriving = |from, to| frame(1, 0x0800, &udp((from, 1), (to, 2), &[7; 100]));
    assert_eq!(rig.route(UPLINK, &arriving(WORLD, v4(1))), Some(1));
    let loopback = [127, 0, 0, 1].into();
    for (from, to) in [(v4(2), v4(1)), (v6(2), v6(1)), (loopback, v4(1)), (WORLD, v4(2))] {
        rig.assert_dropped(UPLINK, &arriving(from, to));
    }
}
