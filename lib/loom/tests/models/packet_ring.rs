use std::ptr::NonNull;
use std::rc::Rc;

use bulkhead_abi::network::{MAX_FRAME, PAIR_SIZE, Record, RingHeader};
use bulkhead_packet_ring::{Consumer, Pair, Producer, Side};
use loom::cell::Cell;
use loom::thread;

use crate::doorbell::Doorbell;
use crate::explore;

/// So many of the longest packets fill a ring.
const FULL: usize = 3;

fn push(producer: &mut Producer) {
    let record = Record { length: MAX_FRAME as u32, ..Record::default() };
    assert_eq!(producer.push(record, |_| Ok::<_, ()>(())), Some(Ok(())));
}

/// Passes `count` packets through a ring that starts with `held`. Loom cannot see the ring's bytes,
/// so a cell stands for each place in it.
fn pass(mut producer: Producer, mut consumer: Consumer, held: usize, count: usize) {
    // Loom runs all of its threads on one.
    let places = Rc::new([0, 1, 2].map(Cell::new));
    (0..held).for_each(|_| push(&mut producer));
    producer.publish();
    let (packets, room) = (Doorbell::default(), Doorbell::default());
    let theirs = (places.clone(), packets.clone(), room.clone());
    let sender = thread::spawn(move || {
        let (places, packets, room) = theirs;
        for number in held..count {
            while !producer.has_room_or_wait(MAX_FRAME) {
                room.wait();
            }
            places[number % FULL].set(number);
            push(&mut producer);
            packets.ring_if(producer.publish());
        }
    });
    for number in 0..count {
        while consumer.is_empty() && consumer.is_empty_and_wait() {
            packets.wait();
        }
        assert_eq!(consumer.pop_if(|_| places[number % FULL].get() == number), Ok(Some(true)));
        room.ring_if(consumer.release());
    }
    sender.join().unwrap();
}

fn model(held: usize, count: usize) {
    explore(Some(3), move || {
        let mut memory = vec![0u8; PAIR_SIZE as usize + 4096];
        let start = NonNull::new(memory.as_mut_ptr()).unwrap();
        // SAFETY: the pages are aligned, zeroed but for new headers, and outlive both ends.
        let (client, switch) = unsafe {
            let start = start.add(start.align_offset(4096));
            start.cast::<[RingHeader; 2]>().write(Default::default());
            (Pair::at(start, Side::Client), Pair::at(start, Side::Switch))
        };
        pass(switch.sender, client.receiver, held, count);
    });
}

#[test]
fn a_consumer_never_sleeps_through_a_packet() {
    model(0, 3);
}

#[test]
fn a_producer_never_sleeps_through_room() {
    model(FULL, FULL + 2);
}
