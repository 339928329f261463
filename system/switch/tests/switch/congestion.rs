use bulkhead_switch::{LONGEST_GRACE, PATIENCE};
use proptest::prelude::*;

use crate::rig::*;

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    /// The last port's packets go to the uplink.
    #[test]
    fn brisk_ports_lose_nothing_and_keep_each_senders_order(
        moves in prop::collection::vec((1..=4usize, 1..=4usize, 32..65_000usize, 0..8), 1..400),
    ) {
        let mut rig = Rig::new(&[1, 1, 1, 1]);
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        let mut note = |at: usize, packet: &[u8]| {
            let packet = &packet[if at == UPLINK { LINK } else { 0 }..];
            received.push((usize::from(packet[15]), at, packet.len()));
        };
        for (from, to, length, kind) in moves {
            let (at, address) = if to == 4 { (UPLINK, WORLD) } else { (to, v4(to)) };
            if kind == 0 {
                rig.take(at, from).iter().for_each(|taken| note(at, &taken.1));
            } else if rig.queue(from, &datagram(from, address, length)) {
                sent.push((from, at, length));
                rig.switch.step(rig.now);
            }
        }
        for at in (0..4).cycle().take(400) {
            rig.drain(at).iter().for_each(|packet| note(at, packet));
        }
        sent.sort_by_key(|&(from, at, _)| (from, at));
        received.sort_by_key(|&(from, at, _)| (from, at));
        prop_assert_eq!(sent, received);
    }
}

#[test]
fn a_port_that_drains_in_time_is_waited_for_however_long_that_goes_on() {
    let (mut rig, packet) = (Rig::new(&[1, 1]), datagram(1, v4(2), 65_000));
    let (mut sent, mut received) = (0, 0);
    for _ in 0..100 {
        sent += rig.flood(1, &packet, 100);
        rig.wait(PATIENCE / 5);
        received += rig.take(2, 1).len();
    }
    assert_eq!(received + rig.drain(2).len(), sent);
}

#[test]
fn a_flood_of_small_packets_does_not_starve_large_ones() {
    let (mut rig, mut large) = (Rig::new(&[1, 1, 1]), 0);
    for _ in 0..100 {
        rig.flood(1, &datagram(1, v4(3), 500), 2000);
        rig.flood(2, &datagram(2, v4(3), 65_000), 10);
        large += rig.take(3, 40).iter().filter(|taken| taken.1.len() == 65_000).count();
    }
    assert!(large >= 30, "{large}");
}

#[test]
fn a_stalled_port_holds_up_its_sender_once_and_recovers() {
    for (stalled, address) in [(2, v4(2)), (UPLINK, WORLD)] {
        let (mut rig, packet) = (Rig::new(&[1, 1, 1]), datagram(1, address, 60_000));
        assert_eq!(rig.flood(1, &packet, 100), 8);
        assert!(rig.queue(1, &datagram(1, v4(3), 100)));
        rig.wait(PATIENCE);
        assert_eq!(rig.drain(3).len(), 1);
        assert_eq!(rig.flood(1, &packet, 100), 100);
        assert_eq!(rig.drain(stalled).len(), 4);
        assert_eq!(rig.flood(1, &packet, 100), rig.drain(stalled).len());
    }
}

#[test]
fn a_port_cannot_keep_senders_waiting_by_sipping() {
    let (mut rig, packet) = (Rig::new(&[1, 1]), datagram(1, v4(2), 1000));
    rig.flood(1, &packet, 261);
    for _ in 0..10 {
        rig.wait(PATIENCE / 10);
        rig.take(2, 1);
        rig.send(1, &packet);
    }
    assert_eq!(rig.flood(1, &packet, 1000), 1000);
}

#[test]
fn a_floods_victim_still_hears_from_others() {
    let (mut rig, flood) = (Rig::new(&[1, 1, 1]), datagram(1, v4(3), 1000));
    rig.flood(1, &flood, 1000);
    rig.wait(PATIENCE);
    rig.take(3, 5);
    rig.flood(1, &flood, 1000);
    rig.send(2, &datagram(2, v4(3), 1000));
    assert_eq!(rig.drain(3).last(), Some(&datagram(2, v4(3), 1000)));
}

fn arriving(port: usize) -> Vec<u8> {
    frame(port, 0x0800, &udp((WORLD, 1), (v4(port), 2), &[0; 60_000]))
}

#[test]
fn a_burst_from_the_uplink_waits_for_a_port_that_soon_reads() {
    let mut rig = Rig::new(&[1]);
    assert_eq!(rig.flood(UPLINK, &arriving(1), 8), 8);
    rig.wait(LONGEST_GRACE / 2);
    assert_eq!(rig.drain(1).len(), 8);
}

#[test]
fn a_port_that_reads_slowly_holds_up_the_uplink_for_a_third_of_the_time_at_most() {
    let (mut rig, mut held_up) = (Rig::new(&[1]), 0);
    for moment in 0..900 {
        held_up += u32::from(rig.flood(UPLINK, &arriving(1), 20) < 20);
        rig.wait(MILLISECOND / 10);
        if moment % 4 == 0 {
            rig.take(1, 4);
        }
    }
    // Its savings come on top, and a wait that ends between two moments counts as a whole one.
    assert!((300..=500).contains(&held_up), "{held_up}");
}

#[test]
fn the_uplink_gives_up_on_a_port_that_does_not_read_and_is_left_room_by_neighbours() {
    let mut rig = Rig::new(&[1, 1, 1]);
    rig.flood(UPLINK, &arriving(1), 100);
    rig.wait(LONGEST_GRACE);
    rig.wait(SECOND);
    assert_eq!(rig.flood(UPLINK, &arriving(1), 100), 100);
    rig.send(UPLINK, &arriving(2));
    assert_eq!((rig.drain(1).len(), rig.drain(2).len()), (4, 1));
    rig.flood(3, &datagram(3, v4(2), 1000), 1000);
    rig.send(UPLINK, &arriving(2));
    assert!(rig.drain(2).iter().any(|packet| packet.len() > 60_000));
}
