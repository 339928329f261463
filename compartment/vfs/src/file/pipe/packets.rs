//! Where the packets lie among a pipe's bytes. See `O_DIRECT` in pipe(2).

use alloc::collections::VecDeque;
use core::ops::Range;

use bulkhead_base::Result;

use super::{PIPE_BUF, State};
use crate::{Sink, Source};

#[derive(Default)]
pub(super) struct Packets {
    /// Counted from the first byte that the pipe held while it had this list.
    ranges: VecDeque<Range<usize>>,
    consumed: usize,
    /// As on Linux, a packet takes the room of `PIPE_BUF` bytes, however short it is.
    pub padding: usize,
}

impl State {
    /// Takes one packet. There must be room for it.
    #[cold]
    pub(super) fn write_packet(&mut self, source: &mut Source) -> Result<()> {
        let packets = self.packets.get_or_insert_default();
        packets.ranges.try_reserve(1)?;
        let start = packets.consumed + self.ring.len();
        self.ring.fill(source, source.remaining().min(PIPE_BUF))?;
        let range = start..packets.consumed + self.ring.len();
        packets.padding += PIPE_BUF - range.len();
        packets.ranges.push_back(range);
        Ok(())
    }

    /// Stops after the first packet, and drops what the sink does not take of that.
    #[cold]
    pub(super) fn read_packet(&mut self, sink: &mut Sink) -> Result<()> {
        let first = self.packets.as_ref().and_then(|packets| {
            let range = packets.ranges.front()?;
            Some(range.start.saturating_sub(packets.consumed)..range.end - packets.consumed)
        });
        let first = first.unwrap_or(self.ring.len()..self.ring.len());
        let given = self.ring.peek(sink, first.end)?;
        self.consume(if given > first.start { first.end } else { given });
        Ok(())
    }

    pub(super) fn consume(&mut self, count: usize) {
        self.ring.consume(count);
        let Some(packets) = &mut self.packets else { return };
        packets.consumed += count;
        while let Some(range) = packets.ranges.pop_front_if(|range| range.end <= packets.consumed) {
            packets.padding -= PIPE_BUF - range.len();
        }
        if packets.ranges.is_empty() {
            self.packets = None;
        }
    }
}
