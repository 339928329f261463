use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_abi::network::{PAIR_SIZE, PortSpec};
use bulkhead_packet::Headers;
use bulkhead_switch::PATIENCE;
use proptest::prelude::*;

use crate::rig::*;

#[test]
fn a_corrupt_ring_shuts_its_own_port_and_frees_those_that_waited_for_it() {
    let mut rig = Rig::new(&[1, 1, 1]);
    rig.flood(2, &datagram(2, v4(1), 60_000), 100);
    rig.shared(1).scribble(0, u32::MAX / 2);
    rig.switch.rung(1);
    rig.settle();
    rig.drain(1);
    assert_eq!(rig.route(2, &datagram(2, v4(3), 100)), Some(3));
    rig.assert_dropped(1, &datagram(1, v4(3), 100));
    rig.assert_dropped(2, &datagram(2, v4(1), 100));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn whatever_a_port_writes_only_its_own_allowed_packets_arrive(
        rate in prop_oneof![Just(0), 1..10_000_000u64],
        moves in prop::collection::vec(
            (
                prop_oneof![0..256usize, PAGE_SIZE as usize..8192, 0..PAIR_SIZE as usize],
                prop_oneof![any::<u32>(), 0..2000u32],
                any::<(prop::sample::Index, u8)>(),
            ),
            1..100,
        ),
    ) {
        let mut rig = Rig::new(&[1, 1]);
        rig.open(PortSpec { confined: 1, rate, ..spec(3, 1) }, &[rule(v4(1), 2000)]).unwrap();
        for (offset, word, (index, byte)) in moves {
            let mut packet = datagram(3, v4(1), 60);
            *index.get_mut(&mut packet) = byte;
            rig.queue(3, &packet);
            rig.shared(3).scribble(offset, word);
            rig.switch.rung(3);
            rig.send(1, &datagram(1, v4(3), 30_000));
            rig.send(1, &datagram(1, v4(2), 100));
            rig.wait(PATIENCE);
            prop_assert_eq!(rig.drain(2), [datagram(1, v4(2), 100)]);
            for packet in rig.drain(1) {
                let headers = Headers::parse(&packet, packet.len()).unwrap();
                let answers = (headers.source.port, headers.destination.port) == (2000, 1000);
                prop_assert_eq!(headers.source.ip, v4(3).into());
                prop_assert!(headers.destination.port == 2000 || answers);
            }
            prop_assert!(rig.drain(UPLINK).is_empty());
        }
    }

    #[test]
    fn any_frame_from_the_uplink_reaches_at_most_the_port_that_it_names(
        kind in prop_oneof![Just(0x0800), Just(0x88b5), any::<u16>()],
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
        length in prop_oneof![Just(100), 0..100usize],
    ) {
        let mut rig = Rig::new(&[1, 1]);
        let mut frame = frame(1, kind, &udp((WORLD, 1), (v4(1), 2), &[0; 58]));
        changes.iter().for_each(|(index, byte)| *index.get_mut(&mut frame[6..]) = *byte);
        rig.send(UPLINK, &frame[..length]);
        prop_assert!(rig.drain(2).is_empty() && rig.drain(UPLINK).is_empty());
        prop_assert!(rig.drain(1).iter().all(|packet| *packet == frame[LINK..]));
    }
}
