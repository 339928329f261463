use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_abi::network::{PortSpec, RING_SIZE, RING_SLACK};

use crate::rig::*;

const LIMITED: usize = 2;
const DURATION: u64 = 4 * SECOND;
const SECOND_RING: usize = PAGE_SIZE as usize + (RING_SIZE + RING_SLACK) as usize;

fn limited(rate: u64) -> Rig {
    let mut rig = Rig::new(&[1]);
    rig.open(PortSpec { rate, ..spec(LIMITED, 1) }, &[]).unwrap();
    rig
}

fn zero_lengths(rig: &Rig) {
    let offsets = (0..RING_SIZE as usize).step_by(8);
    offsets.for_each(|at| rig.shared(LIMITED).scribble(SECOND_RING + at, 0));
}

/// Keeps up to `window` bytes on their way, while wake-ups come as much as 30 ms late.
fn assert_rate(rate: u64, from: usize, to: usize, packet: &[u8], window: usize) {
    let (mut rig, mut in_flight, mut bytes) = (limited(rate), 0, 0);
    let (end, mut pauses) = (rig.now + DURATION, [1, 3, 2, 30, 1, 7].into_iter().cycle());
    while rig.now < end {
        rig.wait(pauses.next().unwrap() * MILLISECOND);
        loop {
            in_flight += rig.flood(from, packet, window / packet.len() - in_flight);
            let arrived = rig.drain(to);
            in_flight -= arrived.len();
            bytes += arrived.concat().len() as u64;
            if arrived.is_empty() {
                break;
            }
        }
    }
    let expected = rate * DURATION / SECOND;
    assert!(bytes.abs_diff(expected) < expected * 3 / 100, "{bytes} bytes, not {expected}");
    while in_flight > 0 {
        rig.wait(SECOND);
        let count = rig.drain(to).len();
        assert_ne!(count, 0, "some were lost");
        in_flight -= count;
    }
}

#[test]
fn a_rate_delays_packets_in_each_direction_and_drops_none() {
    for (rate, length) in [(12_500, 100), (1_250_000, 1500), (12_500_000, 60_000)] {
        let arriving = frame(LIMITED, 0x0800, &udp((WORLD, 1), (v4(LIMITED), 2), &vec![0; length]));
        assert_rate(rate, LIMITED, 1, &datagram(LIMITED, v4(1), length), 1 << 20);
        assert_rate(rate, 1, LIMITED, &datagram(1, v4(LIMITED), length), 190 << 10);
        assert_rate(rate, UPLINK, LIMITED, &arriving, 190 << 10);
    }
}

#[test]
fn a_receiver_that_rewrites_its_ring_gets_no_more() {
    const ITS_POSITION: usize = 192;
    let mut rig = limited(100_000);
    let arriving = frame(LIMITED, 0x0800, &udp((WORLD, 1), (v4(LIMITED), 2), &[0xff; 972]));
    rig.flood(UPLINK, &arriving, 250);
    zero_lengths(&rig);
    rig.shared(LIMITED).scribble(ITS_POSITION, 250 * 1008);
    rig.flood(UPLINK, &arriving, 250);
    let mut published_after = |seconds| {
        (0..seconds * 100).for_each(|_| rig.wait(SECOND / 100));
        let receiver = &mut rig.clients[LIMITED].0.receiver;
        while receiver.pop_if(|_| true) == Ok(Some(true)) {}
        receiver.position()
    };
    assert!((100_000..110_000).contains(&published_after(1)));
    assert!(published_after(9) <= RING_SIZE);
}

#[test]
fn a_receiver_that_splits_its_records_pays_for_the_work() {
    let mut rig = limited(1_000_000);
    rig.flood(1, &datagram(1, v4(LIMITED), 60_000), 4);
    zero_lengths(&rig);
    (0..100).for_each(|_| rig.wait(SECOND / 100));
    assert!(rig.shared(LIMITED).bills.get() >= 5);
}
