#[path = "rings/fuzz.rs"]
mod fuzz;

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::mpsc::channel;
use std::time::Duration;

use bulkhead_abi::network::{MAX_FRAME, PAIR_SIZE, RING_SIZE, Record};
use bulkhead_packet_ring::{Consumer, Corrupt, Pair, Producer, Side, footprint};
use proptest::prelude::*;

/// Of the first ring's positions, and of its bytes.
const PRODUCED: usize = 0;
const CONSUMED: usize = 64;
const BYTES: usize = 4096;

#[repr(align(4096))]
#[derive(Clone)]
struct Page(#[expect(dead_code)] [u8; 4096]);

/// It must be declared before its ends, so that it outlives them.
struct Shared(#[expect(dead_code)] Vec<Page>, NonNull<u8>);

impl Shared {
    fn new() -> Self {
        let mut pages = vec![Page([0; 4096]); PAIR_SIZE as usize / 4096];
        let start = NonNull::new(pages.as_mut_ptr().cast()).unwrap();
        Shared(pages, start)
    }

    fn ends(&self) -> (Producer, Consumer) {
        // SAFETY: the pages are zeroed and aligned, and are reached in no other way.
        unsafe { (Pair::at(self.1, Side::Client).sender, Pair::at(self.1, Side::Switch).receiver) }
    }

    fn scribble(&self, offset: usize, word: u32) {
        // SAFETY: the offset is within the pages.
        unsafe { self.1.add((offset % PAIR_SIZE as usize) & !3).cast().write_volatile(word) }
    }
}

fn push(producer: &mut Producer, bytes: &[u8]) -> bool {
    let record = Record { length: bytes.len() as u32, ..Record::default() };
    let pushed = producer.push(record, |mut room| {
        room.write(0, bytes);
        Ok::<_, ()>(())
    });
    pushed.is_some()
}

fn pop(consumer: &mut Consumer) -> Result<Option<Vec<u8>>, Corrupt> {
    let mut bytes = None;
    consumer.pop_if(|packet| {
        packet.read(0, bytes.insert(vec![0; packet.record().length as usize]));
        true
    })?;
    Ok(bytes)
}

fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![0..100usize, 0..=MAX_FRAME, Just(MAX_FRAME)]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn packets_come_out_whole_and_in_order_wherever_the_positions_start(
        start in prop_oneof![Just(0), (1..40_000u32).prop_map(|back| (8 * back).wrapping_neg())],
        moves in prop::collection::vec((lengths(), any::<u8>()), 0..100),
    ) {
        let shared = Shared::new();
        let (mut producer, mut consumer) = shared.ends();
        shared.scribble(PRODUCED, start);
        shared.scribble(CONSUMED, start);
        producer.resume();
        consumer.resume();
        let mut model = VecDeque::<Vec<u8>>::new();
        for (length, byte) in moves {
            if byte % 3 == 0 {
                prop_assert_eq!(pop(&mut consumer), Ok(model.pop_front()));
                consumer.release();
            }
            let held: u32 = model.iter().map(|packet| footprint(packet.len())).sum();
            let fits = held + footprint(length) <= RING_SIZE;
            prop_assert_eq!(push(&mut producer, &vec![byte; length]), fits);
            model.extend(fits.then(|| vec![byte; length]));
            producer.publish();
        }
    }

    #[test]
    fn a_hostile_peer_cannot_move_either_end_out_of_bounds(
        moves in prop::collection::vec(
            (
                prop_oneof![Just(PRODUCED), Just(CONSUMED), BYTES..BYTES + 64, any::<usize>()],
                prop_oneof![any::<u32>(), 0..2 * RING_SIZE],
                lengths(),
            ),
            0..100,
        ),
    ) {
        let shared = Shared::new();
        let (mut producer, mut consumer) = shared.ends();
        for (offset, word, length) in moves {
            let before = producer.backlog();
            shared.scribble(offset, word);
            prop_assert!((producer.unpublished()..=before).contains(&producer.backlog()));
            let popped = pop(&mut consumer).unwrap_or_default();
            prop_assert!(popped.is_none_or(|packet| packet.len() <= MAX_FRAME));
            push(&mut producer, &vec![0xff; length]);
            let (unpublished, mut agreed) = (producer.unpublished(), 0);
            producer.publish_while(|step| (agreed < word).then(|| agreed += step).is_some());
            prop_assert_eq!(producer.unpublished(), unpublished - agreed);
            prop_assert!(producer.backlog() <= RING_SIZE);
        }
    }
}

#[test]
fn an_impossible_position_or_length_is_corrupt() {
    for (position, length) in [(RING_SIZE + 8, 0), (7, 0), (16, 9), (RING_SIZE, 65_590)] {
        let shared = Shared::new();
        shared.scribble(PRODUCED, position);
        shared.scribble(BYTES, length);
        assert_eq!(pop(&mut shared.ends().1), Err(Corrupt));
    }
}

#[test]
fn successors_see_what_was_published_and_not_released() {
    let shared = Shared::new();
    let (mut producer, mut consumer) = shared.ends();
    assert!(push(&mut producer, b"one") && push(&mut producer, b"two"));
    producer.publish();
    assert!(push(&mut producer, b"unpublished"));
    pop(&mut consumer).unwrap();
    let after_one = consumer.position();
    pop(&mut consumer).unwrap();
    consumer.release_to(after_one);

    let (mut producer, mut consumer) = shared.ends();
    producer.resume();
    consumer.resume();
    assert!(push(&mut producer, b"three"));
    producer.publish();
    let rest: Vec<_> = std::iter::from_fn(|| pop(&mut consumer).unwrap()).collect();
    assert_eq!(rest, [&b"two"[..], b"three"]);
}

#[test]
fn no_wake_up_is_lost_between_two_threads() {
    const LONG: Duration = Duration::from_secs(60);
    let length = |number: usize| number * 7919 % 50_000;
    let shared = Shared::new();
    let (mut producer, mut consumer) = shared.ends();
    let ((ring_producer, room), (ring_consumer, packets)) = (channel(), channel());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for number in 0..5000 {
                while !producer.has_room_or_wait(length(number)) {
                    room.recv_timeout(LONG).unwrap();
                }
                assert!(push(&mut producer, &vec![number as u8; length(number)]));
                producer.publish().then(|| ring_consumer.send(()));
            }
        });
        for number in 0..5000 {
            while consumer.is_empty_and_wait() {
                packets.recv_timeout(LONG).unwrap();
            }
            assert!(pop(&mut consumer) == Ok(Some(vec![number as u8; length(number)])));
            consumer.release().then(|| ring_producer.send(()));
        }
    });
}
