//! A connection's two streams.

use crate::{Connection, Direction, Mark, Phase, Storage};

impl<S: Storage> Connection<S> {
    /// The bytes that wait to be read.
    #[inline]
    pub fn unread(&self) -> usize {
        self.socket().recv_queue()
    }

    pub fn is_half_full(&self) -> bool {
        2 * self.unread() >= self.socket().recv_capacity()
    }

    /// The bytes that have been written, and that the peer has yet to acknowledge.
    #[inline]
    pub fn unacknowledged(&self) -> usize {
        if self.phase == Phase::Open { self.socket().send_queue() } else { 0 }
    }

    /// Those of them that have not even been sent.
    #[inline]
    pub fn unsent(&self) -> usize {
        self.unacknowledged().saturating_sub(self.ledger.in_flight())
    }

    /// With the FIN, once that has been sent.
    pub fn is_all_acknowledged(&self) -> bool {
        self.phase != Phase::Open || self.unacknowledged() + self.ledger.in_flight() == 0
    }

    /// Whether a read can have given `transmit` anything to do. The peer hears of new room only when
    /// that doubles its window.
    #[inline]
    pub fn may_open_window(&self) -> bool {
        self.ledger.has_filled_half(self.socket().recv_capacity())
    }

    /// How much can be written.
    #[inline]
    pub fn room(&self) -> usize {
        let may_write = self.phase == Phase::Open && !self.has_finished;
        if may_write { self.socket().send_capacity() - self.unacknowledged() } else { 0 }
    }

    /// How much more the peer would take at once. With nothing outstanding it is at least one byte,
    /// since a closed window is probed only for the sake of one that waits.
    pub fn appetite(&self) -> usize {
        self.ledger.peer_window().max(1).saturating_sub(self.unacknowledged()).min(self.room())
    }

    /// Offers `fill` room for up to `count` bytes, and takes as many as it says that it wrote. There
    /// may be more room after that. `None` if there is no memory for them.
    #[inline]
    pub fn write<Error>(
        &mut self,
        count: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize, Error>,
    ) -> Option<Result<usize, Error>> {
        let count = count.min(self.room());
        if count == 0 {
            return Some(Ok(0));
        }
        let socket = self.sockets.get_mut::<super::Socket>(Default::default());
        // An empty buffer starts again from its beginning.
        let start = if socket.send_queue() == 0 { 0 } else { self.write_at };
        let (capacity, storage, write_at) =
            (socket.send_capacity(), &mut self.storage, &mut self.write_at);
        let outcome = socket.send(|room| {
            let count = count.min(room.len());
            let is_ready = storage.prepare(Direction::Send, start..start + count);
            let result = is_ready.then(|| fill(&mut room[..count]));
            let written = if let Some(Ok(written)) = result { written } else { 0 };
            *write_at = (start + written) & (capacity - 1);
            self.ledger.written += written;
            (written, result)
        });
        outcome.unwrap_or(Some(Ok(0)))
    }

    /// Offers `take` the next bytes, and drops as many as it says that it took. There may be more.
    #[inline]
    pub fn read<Error>(
        &mut self,
        take: impl FnOnce(&[u8]) -> Result<usize, Error>,
    ) -> Result<usize, Error> {
        let outcome = self.socket_mut().recv(|bytes| {
            let result = take(bytes);
            (*result.as_ref().unwrap_or(&0), result)
        });
        outcome.unwrap_or(Ok(0)).inspect(|&taken| {
            self.ledger.unread += taken;
            if let Some(mark) = self.mark {
                self.mark =
                    mark.distance.checked_sub(taken).map(|distance| Mark { distance, ..mark });
            }
        })
    }

    /// Copies the next bytes, and leaves them to be read.
    pub fn peek(&mut self, buffer: &mut [u8]) -> usize {
        self.socket_mut().peek_slice(buffer).unwrap_or(0)
    }

    /// Releases the buffers that hold nothing. `false` if one does.
    pub fn trim(&mut self) -> bool {
        let are_empty = [self.ledger.received <= self.ledger.unread, self.unacknowledged() == 0];
        for (direction, is_empty) in
            [Direction::Receive, Direction::Send].into_iter().zip(are_empty)
        {
            if is_empty {
                self.storage.release(direction);
            }
        }
        are_empty == [true; 2]
    }
}
