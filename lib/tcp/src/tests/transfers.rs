use std::sync::LazyLock;

use proptest::prelude::*;

use super::rig::*;
use crate::{End, Mark, Phase, UrgentByte};

static BYTES: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..1 << 20).map(|at| (at % 251) as u8).collect());

/// Both sides send at once, in pieces of any size, to readers that fall behind. Returns the time taken.
fn exchange(rig: &mut Rig, lengths: [usize; 2]) -> u64 {
    let (start, mut written, mut read) = (rig.now, [0; 2], [0; 2]);
    while rig.phases() != [Phase::Over(End::Closed); 2] || read != lengths {
        for side in 0..2 {
            let piece = (rig.below(100_000) as usize).min(lengths[side] - written[side]);
            written[side] += rig.write(side, &BYTES[written[side]..][..piece]);
            if written[side] == lengths[side] && rig.ends[side].phase() == Phase::Open {
                rig.ends[side].finish();
            }
            if rig.below(8) == 0 {
                let limit = rig.below(100_000) as usize;
                let bytes = rig.read(1 - side, limit);
                assert!(bytes == BYTES[read[side]..][..bytes.len()]);
                read[side] += bytes.len();
            }
        }
        rig.step(rig.now + if rig.weather.loss == 0 { MILLISECOND / 4 } else { 50 * MILLISECOND });
        assert!(rig.now < start + 900 * SECOND, "{:?} after {read:?} bytes", rig.phases());
    }
    rig.now - start
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn streams_arrive_whole_through_loss_reordering_and_duplication(
        is_v4: bool,
        seed: u64,
        mtu in prop::sample::select(&[1500, 65_520][..]),
        size in prop::sample::select(&[4 << 10, 128 << 10][..]),
        loss in 1..100u64,
        lengths in [0..300_000usize, 0..300_000usize],
    ) {
        let mut rig = Rig::new(is_v4, mtu, size, seed);
        rig.weather = Weather { loss, reordering: 200, duplication: 50 };
        exchange(&mut rig, lengths);
    }

    #[test]
    fn an_urgent_byte_keeps_its_place_through_loss_and_reordering(
        seed: u64,
        distance in 0..100_000usize,
    ) {
        let mut rig = Rig::new(true, 1500, 128 << 10, seed);
        rig.run_for(SECOND);
        rig.weather = Weather { loss: 20, reordering: 200, duplication: 50 };
        rig.write(0, &BYTES[..=distance]);
        rig.ends[0].urge();
        rig.write(0, b"after");
        rig.run_for(300 * SECOND);
        let byte = UrgentByte::Arrived(BYTES[distance]);
        prop_assert_eq!(rig.ends[1].mark(), Some(Mark { distance, byte }));
        rig.read(1, distance);
        rig.ends[1].skip_urgent_byte();
        prop_assert_eq!((rig.ends[1].mark(), rig.read(1, 100)), (None, b"after".to_vec()));
    }

    #[test]
    fn on_a_sound_wire_nothing_waits_for_a_timeout_or_is_sent_twice(seed: u64) {
        let mut rig = Rig::new(true, 65_520, 256 << 10, seed);
        prop_assert!(exchange(&mut rig, [1 << 20, 0]) < 200 * MILLISECOND);
        // But for the single bytes that probe a closed window.
        prop_assert!(rig.payload < (1 << 20) + 64, "{}", rig.payload);
    }
}

#[test]
fn an_answer_carries_the_acknowledgement_of_its_request() {
    let mut rig = Rig::open(4096);
    let before = rig.packets;
    for side in [0, 1].repeat(10) {
        rig.write(side, b"hello");
        rig.run_for(2 * MILLISECOND);
        assert_eq!(rig.read(1 - side, 100), b"hello");
    }
    assert_eq!(rig.packets - before, 20);
}

#[test]
fn a_lone_long_segment_is_acknowledged_at_once() {
    let mut rig = Rig::open(1 << 18);
    rig.write(0, &[0; 20_000]);
    rig.run_for(3 * MILLISECOND);
    assert_eq!(rig.ends[0].unacknowledged(), 0);
}

#[test]
fn storage_hears_of_each_byte_before_it_is_written() {
    let mut rig = Rig::open(4096);
    for _ in 0..2 {
        rig.write(0, &BYTES[..1000]);
        rig.write(0, &BYTES[..2000]);
        rig.run_for(SECOND);
        while !rig.read(1, 4096).is_empty() {}
        rig.run_for(SECOND);
    }
    assert_eq!(rig.ends[0].storage().prepared[1], [0..1000, 1000..3000, 0..1000, 1000..3000]);
    assert_eq!(rig.ends[1].storage().prepared[0], [0..3000, 3000..4096, 0..1904]);
}

#[test]
fn a_buffer_is_released_only_once_it_is_empty() {
    let mut rig = Rig::open(4096);
    rig.write(0, b"kept");
    assert!(!rig.ends[0].trim());
    rig.run_for(SECOND);
    assert!(rig.ends[0].trim() && !rig.ends[1].trim());
    rig.read(1, 4);
    assert!(rig.ends[1].trim());
}
