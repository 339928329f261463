use proptest::prelude::*;
use smoltcp::wire::{TcpPacket, TcpSeqNumber};

use super::rig::*;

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

proptest! {
    #[test]
    fn no_run_of_segments_panics_or_overfills_the_buffer(
        seed: u64,
        forgeries in prop::collection::vec(forgery(), 1..40),
    ) {
        const SIZE: usize = 256 << 10;
        let (mut rig, mut out) = (Rig::new(true, if seed % 4 < 2 { 1500 } else { 65_520 }, SIZE, seed), Outbox::default());
        rig.ends[1].transmit(rig.now, &mut out);
        rig.ends[0].receive(rig.now, &segment(&out.0[0]), &mut Outbox::default());
        rig.ends[0].transmit(rig.now, &mut out);
        let model = out.0.pop().unwrap();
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
