//! Ports that are joined to a network namespace of the host's.

use std::net::{IpAddr, Ipv4Addr};

use bulkhead_abi::network::{LINK_PREFIX, PortSpec};

use crate::rig::*;

const JOINED: usize = 3;
const LABEL: [u8; 4] = [0, 1, 0, 0];

fn rig() -> Rig {
    let mut rig = Rig::new(&[1, 1]);
    rig.open(PortSpec { v4: LABEL, network: 1, is_joined: 1, ..PortSpec::default() }, &[]).unwrap();
    rig
}

#[test]
fn all_that_it_sends_goes_to_the_host_under_its_label() {
    let mut rig = rig();
    for to in [v4(1), WORLD, Ipv4Addr::new(169, 254, 1, 1).into()] {
        rig.send(JOINED, &udp((v4(2), 1), (to, 2), b"as if from port 2"));
        let frames = rig.drain(UPLINK);
        assert_eq!((frames.len(), &frames[0][8..12]), (1, &LABEL[..]));
        assert!(rig.drain(1).is_empty());
    }
}

#[test]
fn the_host_reaches_it_whoever_else_has_those_addresses() {
    let (mut rig, packet) = (rig(), udp((v4(1), 1), (v4(2), 2), b"hello"));
    rig.send(UPLINK, &[&LINK_PREFIX[..], &LABEL, &[0; 6], &[8, 0], &packet].concat());
    assert_eq!(rig.drain(JOINED), [packet]);
    assert!(rig.drain(2).is_empty());
}

#[test]
fn no_port_reaches_it_by_its_label() {
    assert_eq!(rig().route(1, &datagram(1, IpAddr::from(LABEL), 100)), None);
}
