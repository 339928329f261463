mod fuzz;

use std::cell::RefCell;

use bulkhead_abi::channel::SESSION_SIZE;
use proptest::prelude::*;

use super::*;

struct Bytes(RefCell<Vec<u8>>);

impl Bytes {
    fn new() -> Self {
        Bytes(RefCell::new(vec![0; SESSION_SIZE as usize]))
    }
}

impl Store for Bytes {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.0.borrow()[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.borrow_mut()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}

#[test]
fn the_doorbell_is_asked_for_only_while_the_other_side_waits() {
    let (store, mut producer, consumer) =
        (Bytes::new(), End::producer(Lane::Stdout), End::consumer(Lane::Stdout));
    assert_eq!(producer.send(&store, b"one"), Ok((3, false)));
    consumer.set_waiting(&store, true).unwrap();
    assert_eq!(producer.send(&store, b"two"), Ok((3, true)));
    assert_eq!(producer.finish(&store), Ok(true));
    let view = consumer.look(&store).unwrap();
    assert_eq!((view.total, view.other_finished), (6, true));
}

proptest! {
    #[test]
    fn bytes_arrive_whole_and_in_order(steps in prop::collection::vec((0..90_000usize, 0..90_000usize), 1..12)) {
        let (store, mut producer, mut consumer) = (Bytes::new(), End::producer(Lane::Stdin), End::consumer(Lane::Stdin));
        let stream = |from: usize, count| (from..from + count).map(|at| (at % 251) as u8).collect::<Vec<_>>();
        let (mut sent, mut received) = (0, 0);
        for (send, receive) in steps {
            let room = RING_SIZE as usize - (sent - received);
            prop_assert_eq!(producer.send(&store, &stream(sent, send)).unwrap().0, send.min(room));
            sent += send.min(room);
            let mut buffer = vec![0; receive];
            let count = consumer.receive(&store, &mut buffer).unwrap().0;
            prop_assert_eq!(&buffer[..count], stream(received, receive.min(sent - received)));
            received += count;
        }
    }

    #[test]
    fn a_hostile_header_never_leads_outside_the_lane(header: [u8; 32], produces: bool, position: u32) {
        let (store, lane) = (Bytes::new(), Lane::Stderr);
        store.write(lane.header_offset(), &header).unwrap();
        if let Ok(view) = (End { lane, produces, position }).look(&store) {
            prop_assert!(view.offset >= lane.data_offset());
            prop_assert!(view.offset + view.contiguous as u64 <= lane.data_offset() + u64::from(RING_SIZE));
        }
    }
}
