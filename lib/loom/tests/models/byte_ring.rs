use std::sync::Arc;

use bulkhead_abi::channel::{Lane, RING_SIZE};
use bulkhead_ring::{End, Store, View};
use bulkhead_task::Result;
use loom::sync::Mutex;
use loom::thread;

use crate::doorbell::Doorbell;
use crate::explore;

const LANE: Lane = Lane::ControlIn;

/// Each access is a kernel call, and so a full barrier. Only the header is modelled.
#[derive(Clone)]
struct Header(Arc<Mutex<[u8; 32]>>);

impl Store for Header {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.0.lock().unwrap()[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.lock().unwrap()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}

fn await_view(end: &End, header: &Header, doorbell: &Doorbell) -> View {
    let look = || end.look(header).ok().filter(|view| view.total > 0 || view.other_finished);
    look().unwrap_or_else(|| {
        end.set_waiting(header, true).unwrap();
        let view = std::iter::repeat_with(look).find_map(|view| {
            view.is_none().then(|| doorbell.wait());
            view
        });
        end.set_waiting(header, false).unwrap();
        view.unwrap()
    })
}

#[test]
fn neither_side_sleeps_through_bytes_room_or_the_end() {
    explore(Some(4), || {
        let header = Header(Arc::new(Mutex::new([0; 32])));
        let (bytes, room) = (Doorbell::default(), Doorbell::default());
        let theirs = (header.clone(), bytes.clone(), room.clone());
        let producer = thread::spawn(move || {
            let ((header, bytes, room), mut end) = (theirs, End::producer(LANE));
            for _ in 0..2 {
                let view = await_view(&end, &header, &room);
                bytes.ring_if(end.advance(&header, view.total).unwrap());
            }
            bytes.ring_if(end.finish(&header).unwrap());
        });
        let mut end = End::consumer(LANE);
        while let total @ 1.. = await_view(&end, &header, &bytes).total {
            room.ring_if(end.advance(&header, total).unwrap());
        }
        assert_eq!(end.position(), 2 * RING_SIZE);
        producer.join().unwrap();
    });
}
