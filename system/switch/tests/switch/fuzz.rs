//! Ports with any rules send any packets. What arrives is judged by a second reading of the rules,
//! which shares no code with the switch.

use std::collections::BTreeMap;
use std::net::IpAddr;

use bulkhead_abi::network::{ADMIT, HOST_V4, HOST_V6, PortSpec, Rule, SERVICE_V4, SERVICE_V6};
use bulkhead_fuzz::Case;
use zerocopy::IntoBytes;

use crate::rig::*;

const PORTS: usize = 4;

#[derive(Default)]
struct Port {
    spec: PortSpec,
    rules: Vec<Rule>,
    admitted: Vec<Rule>,
    received: Vec<Flow>,
}

#[derive(Clone, Copy, Debug)]
struct Flow {
    from: (IpAddr, u16),
    to: (IpAddr, u16),
    protocol: u8,
    /// A SYN without an ACK, or any ICMP but an echo's reply.
    is_opening: bool,
}

fn flow(packet: &[u8]) -> Flow {
    let v4 = |at: usize| IpAddr::from(*packet[at..].first_chunk::<4>().unwrap());
    let v6 = |at: usize| IpAddr::from(*packet[at..].first_chunk::<16>().unwrap());
    let (from, to, protocol, rest) = match packet[0] {
        0x45 if packet[6] & 0x3f == 0 && packet[7] == 0 => {
            (v4(12), v4(16), packet[9], &packet[20..])
        }
        0x60..0x70 => (v6(8), v6(24), packet[6], &packet[40..]),
        _ => panic!("it has options, or is a fragment: {packet:?}"),
    };
    let port = |at: usize| u16::from_be_bytes([rest[at], rest[at + 1]]);
    let (ports, is_opening) = match protocol {
        6 => ([port(0), port(2)], rest[13] & (SYN | ACK) == SYN),
        17 => ([port(0), port(2)], false),
        1 | 58 => ([0, 0], ![0, 129].contains(&rest[0])),
        _ => panic!("it has protocol {protocol}"),
    };
    Flow { from: (from, ports[0]), to: (to, ports[1]), protocol, is_opening }
}

fn owner(address: IpAddr) -> Option<usize> {
    (1..=PORTS).find(|&port| [v4(port), v6(port)].contains(&address))
}

fn covers(candidate: &Rule, flow: Flow) -> bool {
    let [ours, theirs] = [candidate.address, rule(flow.to.0, 0).address].map(u128::from_be_bytes);
    (ours ^ theirs).unbounded_shr(128 - u32::from(candidate.prefix)) == 0
        && (ours >> 32 == 0xffff) == flow.to.0.is_ipv4()
        && [0, flow.protocol].contains(&candidate.protocol)
        && (candidate.first_port..=candidate.last_port).contains(&flow.to.1)
}

fn may_call(ports: &[Port], sender: &Port, flow: Flow) -> bool {
    let (to, network) = (flow.to.0, sender.spec.network);
    let is_restricted = match (owner(to), to) {
        (Some(other), _) => network == 0 || ports[other].spec.network != network,
        (_, IpAddr::V4(to)) => to == HOST_V4 || to.is_link_local(),
        (_, IpAddr::V6(to)) => to == HOST_V6 || to.is_unicast_link_local(),
    };
    let mut rules = sender.rules.iter().chain(&sender.admitted);
    match to {
        _ if to == SERVICE_V4 || to == SERVICE_V6 => true,
        _ if to.is_loopback() || to.is_multicast() || to.is_unspecified() => false,
        _ if is_restricted => sender.rules.iter().any(|it| it.prefix == 128 && covers(it, flow)),
        _ => sender.spec.confined == 0 || rules.any(|rule| covers(rule, flow)),
    }
}

fn answers(flow: Flow, call: &Flow) -> bool {
    (call.protocol, call.from.0, call.to.1) == (flow.protocol, flow.to.0, flow.from.1)
        && (flow.protocol == 6 || call.from.1 == flow.to.1)
        && !flow.is_opening
}

fn address(case: &mut Case, is_v4: bool) -> IpAddr {
    let others: [IpAddr; 6] = match is_v4 {
        true => [
            WORLD,
            HOST_V4.into(),
            SERVICE_V4.into(),
            [127, 0, 0, 1].into(),
            [169, 254, 1, 1].into(),
            [224, 0, 0, 1].into(),
        ],
        false => {
            let first = |word: u16| IpAddr::from([word, 0xdb8, 0, 0, 0, 0, 0, 1]);
            let mapped = std::net::Ipv4Addr::new(10, 88, 0, 1).to_ipv6_mapped().into();
            [first(0x2001), HOST_V6.into(), SERVICE_V6.into(), mapped, first(0xfe80), first(0xff02)]
        }
    };
    let port = if is_v4 { v4 } else { v6 }(case.usize(1..=PORTS));
    let other = case.pick(&others);
    case.pick(&[port, port, others[0], other])
}

fn any_rule(case: &mut Case) -> Rule {
    let (first_port, last_port) = case.pick(&[(0, u16::MAX), (1, 1), (1, 2), (2, 1)]);
    let (prefix, protocol) = (case.pick(&[128, 128, 127, 112, 96, 0]), case.pick(&[0, 0, 6, 17]));
    let is_v4 = case.bool();
    Rule { prefix, protocol, first_port, last_port, ..rule(address(case, is_v4), 0) }
}

fn open(case: &mut Case, rig: &mut Rig, number: usize) -> Port {
    let (confined, rate) = (case.u16(..2), case.pick(&[0, 0, 1_000_000]));
    let spec = PortSpec { confined, rate, ..spec(number, case.pick(&[0, 1, 1, 2])) };
    let rules: Vec<_> = (0..case.usize(..4)).map(|_| any_rule(case)).collect();
    assert_eq!(rig.open(spec, &rules), Ok(number));
    Port { spec, rules, ..Port::default() }
}

/// It ends with `serial`, so that no two are alike.
fn packet(case: &mut Case, (from, to): (IpAddr, IpAddr), serial: u32) -> Vec<u8> {
    let (from, to) = ((from, case.u16(1..4)), (to, case.u16(1..4)));
    let mut packet = match case.u8(..5) {
        0 | 1 => udp(from, to, &[]),
        2 | 3 => tcp(from, to, case.pick(&[SYN, ACK, SYN | ACK, SYN | 0xe9])),
        _ => icmp(from.0, to.0, case.pick(&[0, 8, 128, 129, 3]), 1),
    };
    let header = packet.len();
    packet.extend(vec![0; case.pick(&[0, 0, 0, 30, 1400, 60_000])]);
    packet.extend(serial.to_ne_bytes());
    let (at, length) = if from.0.is_ipv4() { (2, packet.len()) } else { (4, packet.len() - 40) };
    packet[at..][..2].copy_from_slice(&(length as u16).to_be_bytes());
    if case.one_in(6) {
        case.mutate(&mut packet[..header]);
    }
    packet
}

/// Returns each packet's sender, and for one from the host the port that its frame named.
fn send(case: &mut Case, rig: &mut Rig, ports: &mut [Port]) -> BTreeMap<Vec<u8>, (usize, usize)> {
    let mut sent = BTreeMap::new();
    for serial in 0..case.u32(1..40) {
        let (number, is_v4) = (case.usize(1..=PORTS), case.bool());
        let own = if is_v4 { v4 } else { v6 }(number);
        let own = if case.one_in(8) { address(case, is_v4) } else { own };
        let other = address(case, is_v4);
        match case.u8(..20) {
            0 => {
                ports[number].admitted.push(any_rule(case));
                let rule = ports[number].admitted.last().unwrap();
                rig.queue(UPLINK, &frame(number, ADMIT, rule.as_bytes()));
            }
            1..5 => {
                let packet = packet(case, (other, own), serial);
                rig.queue(UPLINK, &frame(number, 0x0800, &packet));
                sent.insert(packet, (UPLINK, number));
            }
            _ => {
                let packet = packet(case, (own, other), serial);
                rig.queue(number, &packet);
                sent.insert(packet, (number, UPLINK));
            }
        }
        if case.bool() {
            rig.wait(case.pick(&[0, MILLISECOND, 200 * MILLISECOND]));
        }
    }
    sent
}

fn play(case: &mut Case) {
    let (mut rig, mut ports) = (Rig::new(&[]), vec![Port::default()]);
    ports.extend((1..=PORTS).map(|number| open(case, &mut rig, number)));
    for _ in 0..8 {
        let (mut sent, mut passed) = (send(case, &mut rig, &mut ports), Vec::new());
        for at in
            [0..=PORTS, 0..=PORTS, 0..=PORTS, 0..=PORTS].into_iter().flatten().chain(0..=PORTS)
        {
            rig.wait(10 * SECOND);
            for (record, bytes) in rig.take(at, usize::MAX) {
                if record.refused != 0 {
                    assert!(sent.iter().any(|(it, by)| by.0 == at && it.starts_with(&bytes)));
                    continue;
                }
                let packet = &bytes[if at == UPLINK { LINK } else { 0 }..];
                let (sender, named) = sent.remove(packet).expect("it was changed, or came twice");
                let flow = flow(packet);
                assert_eq!(owner(flow.from.0).unwrap_or(UPLINK), sender, "forged: {flow:?}");
                assert_eq!(owner(flow.to.0).unwrap_or(UPLINK), at, "misdirected: {flow:?}");
                assert!(sender != UPLINK || at == named && !flow.from.0.is_loopback(), "{flow:?}");
                assert!(at != UPLINK || bytes[8..12] == ports[sender].spec.v4, "{flow:?}");
                ports[at].received.push(flow);
                passed.push((sender, flow));
            }
        }
        sent.values().for_each(|_| case.count("call", false));
        for (sender, flow) in passed.into_iter().filter(|it| it.0 != UPLINK) {
            let is_call = may_call(&ports, &ports[sender], flow);
            let is_answer = ports[sender].received.iter().any(|call| answers(flow, call));
            assert!(is_call || is_answer, "forbidden: {flow:?}");
            case.count(if is_call { "call" } else { "answer" }, true);
        }
        if case.one_in(4) {
            let number = case.usize(1..=PORTS);
            rig.switch.close(number);
            ports[number] = open(case, &mut rig, number);
            let is_current = |call: &Flow| owner(call.from.0) != Some(number);
            ports.iter_mut().for_each(|port| port.received.retain(is_current));
        }
    }
}

#[test]
fn only_what_the_rules_allow_arrives_and_only_from_its_true_sender() {
    bulkhead_fuzz::run(20, play).assert_depth(15, 2);
}
