use proptest::prelude::*;
use smoltcp::wire::{TcpPacket, TcpSeqNumber};

use super::rig::*;
use crate::*;

#[derive(Clone, Debug)]
struct Forgery {
    flags: u8,
    number: i32,
    acknowledged: i32,
    window: u16,
    length: usize,
    /// What the victim does next: nothing, read, write, finish or wait.
    then: u8,
}

fn offset() -> impl Strategy<Value = i32> {
    prop_oneof![
        4 => -2..3,
        2 => (0..9).prop_map(|count| count * 60_000),
        1 => -70_000..600_000,
        1 => (-70_000..70_000).prop_map(|near: i32| near.wrapping_add(i32::MIN)),
    ]
}

fn forgery() -> impl Strategy<Value = Forgery> {
    let flags = prop_oneof![30 => Just(0x10), 3 => Just(0x11), 1 => any::<u8>()];
    let length = prop_oneof![Just(0), Just(1), Just(60_000), 0..60_000usize];
    let window = prop_oneof![Just(0), any::<u16>()];
    (flags, offset(), offset(), window, length, 0..12u8).prop_map(
        |(flags, number, acknowledged, window, length, then)| Forgery {
            flags,
            number,
            acknowledged,
            window,
            length,
            then,
        },
    )
}

/// Its numbers are counted from those of `model`.
fn forge(model: &[u8], forgery: &Forgery) -> Vec<u8> {
    let mut packet = [&model[..40], &vec![0; forgery.length]].concat();
    packet[2..4].copy_from_slice(&(40 + forgery.length as u16).to_be_bytes());
    packet[33] = forgery.flags;
    let mut tcp = TcpPacket::new_unchecked(&mut packet[20..]);
    tcp.set_seq_number(TcpSeqNumber(tcp.seq_number().0.wrapping_add(forgery.number)));
    tcp.set_ack_number(TcpSeqNumber(tcp.ack_number().0.wrapping_add(forgery.acknowledged)));
    tcp.set_window_len(forgery.window);
    packet
}

/// A server that has sent its SYN, and the acknowledgement that would open it.
fn half_open(mtu: u32, size: usize, seed: u64) -> (Rig, Vec<u8>) {
    let (mut rig, mut out) = (Rig::new(true, mtu, size, seed), Outbox::default());
    rig.ends[1].transmit(rig.now, &mut out);
    rig.ends[0].receive(rig.now, &segment(&out.0[0]), &mut Outbox::default());
    rig.ends[0].transmit(rig.now, &mut out);
    (rig, out.0.pop().unwrap())
}

const PLAIN: Forgery =
    Forgery { flags: 0x10, number: 0, acknowledged: 0, window: 1, length: 0, then: 0 };

#[test]
fn a_number_half_way_round_from_a_closed_window_is_ignored() {
    let (mut rig, model) = half_open(65_520, 4096, 0);
    let last = Forgery { flags: 0x11, length: 4096, ..PLAIN };
    for forgery in [PLAIN, last, Forgery { number: i32::MIN + 4096, ..PLAIN }] {
        rig.ends[1].receive(rig.now, &segment(&forge(&model, &forgery)), &mut Outbox::default());
    }
    assert!(rig.ends[1].peer_has_finished() && rig.ends[1].unread() == 4096);
}

#[test]
fn a_peer_that_has_not_heard_our_syn_gets_neither_memory_nor_more_time() {
    let (mut rig, model) = half_open(65_520, 4096, 0);
    let blind = forge(&model, &Forgery { flags: 0, length: 1, ..PLAIN });
    rig.weather.loss = 1000;
    for _ in 0..13 {
        rig.ends[1].receive(rig.now, &segment(&blind), &mut Outbox::default());
        rig.run_for(10 * SECOND);
    }
    assert!(rig.ends[1].storage().prepared[0].is_empty());
    assert_eq!(rig.ends[1].phase(), Phase::Over(End::TimedOut));
}

#[test]
fn a_syn_that_comes_before_ours_has_left_is_ignored() {
    let Route { local, remote } = route(true);
    let routes = [Route { local, remote }, Route { local: remote, remote: local }];
    let [mut ours, mut theirs] =
        routes.map(|route| Connection::connect(route, &settings(1500, 0), Heap(4096)).unwrap());
    let mut out = Outbox::default();
    theirs.transmit(0, &mut out);
    ours.receive(0, &segment(&out.0.pop().unwrap()), &mut Outbox::default());
    ours.transmit(0, &mut out);
    assert!(segment(&out.0[0]).opens_connection());
}

proptest! {
    #[test]
    fn no_run_of_segments_panics_or_overfills_the_buffer(
        seed: u64,
        forgeries in prop::collection::vec(forgery(), 1..40),
    ) {
        const SIZE: usize = 256 << 10;
        let (mut rig, model) = half_open(if seed % 4 < 2 { 1500 } else { 65_520 }, SIZE, seed);
        let mut out = Outbox::default();
        for forgery in &forgeries {
            rig.ends[1].receive(rig.now, &segment(&forge(&model, forgery)), &mut out);
            match forgery.then {
                0 => _ = rig.read(1, forgery.length),
                1 | 2 => _ = rig.write(1, &[0; 70_000]),
                3 if forgery.window == 0 => rig.ends[1].finish(),
                4 => rig.now += SECOND,
                _ => {}
            }
            if forgery.then < 7 {
                rig.ends[1].transmit(rig.now, &mut out);
            }
            prop_assert!(rig.ends[1].unread() <= SIZE);
            out.0.clear();
        }
    }
}
