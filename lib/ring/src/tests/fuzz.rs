//! One end of a lane, against a peer that rewrites the Memory between any two accesses.

use bulkhead_fuzz::Case;

use super::*;

struct Hostile<'a, 'b> {
    case: RefCell<&'a mut Case<'b>>,
    lane: Lane,
    produces: bool,
    /// The end's own position when its call began.
    position: u32,
    /// The offsets and lengths of the data that the call has touched.
    touched: RefCell<Vec<(u64, usize)>>,
}

impl Hostile<'_, '_> {
    fn access(&self, offset: u64, length: usize, is_write: bool) -> Result<bool> {
        let is_within = |start, size| offset >= start && offset + length as u64 <= start + size;
        let is_data = is_within(self.lane.data_offset(), RING_SIZE.into());
        let half = size_of::<RingSide>() as u64;
        let side = self.lane.header_offset() + if self.produces == is_write { 0 } else { half };
        assert!(if is_data { is_write == self.produces } else { is_within(side, half) });
        if self.case.borrow_mut().one_in(30) {
            return Err(Error::NoMemory);
        }
        self.touched.borrow_mut().extend(is_data.then_some((offset, length)));
        Ok(is_data)
    }
}

impl Store for Hostile<'_, '_> {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if !self.access(offset, buffer.len(), false)? {
            let (mut case, size) = (self.case.borrow_mut(), u64::from(RING_SIZE));
            let any = case.u64(..size);
            let total = case.mostly(&[0, 1, any, any, size, size + 1]) as u32;
            let ahead = total.wrapping_sub(if self.produces { RING_SIZE } else { 0 });
            let words = [self.position.wrapping_add(ahead), case.u32(..2), case.u32(..2), 0];
            buffer.copy_from_slice(words.as_bytes());
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.access(offset, bytes.len(), true).map(drop)
    }
}

#[test]
fn an_end_stays_in_its_lane_and_passes_each_place_once() {
    let mut buffer = vec![0; 2 * RING_SIZE as usize];
    let tally = bulkhead_fuzz::run(300, |case| {
        let (lane, produces) = (case.pick(&Lane::ALL), case.bool());
        let mut end = End { lane, produces, position: case.edge() as u32 };
        for _ in 0..100 {
            let (position, limit) = (end.position, case.edge() as usize % (buffer.len() + 1));
            let (touched, buffer) = (RefCell::default(), &mut buffer[..limit]);
            let store = Hostile { case: RefCell::new(case), lane, produces, position, touched };
            let _ = (end.set_waiting(&store, true), end.finish(&store));
            let result =
                if produces { end.send(&store, buffer) } else { end.receive(&store, buffer) };

            let mut done = 0;
            for (offset, length) in store.touched.take().into_iter().filter(|part| part.1 > 0) {
                let place = position.wrapping_add(done) % RING_SIZE;
                assert_eq!(offset, lane.data_offset() + u64::from(place));
                done += length as u32;
            }
            assert!(done <= RING_SIZE.min(limit as u32));
            let moved = end.position.wrapping_sub(position);
            assert!(moved == done || moved == 0 && result.is_err());
            assert!(result.map_or(true, |(count, _)| count == done as usize));
            case.count(produces, moved > 0);
        }
    });
    tally.assert_depth(30, 2);
}
