//! Urgent data, of which smoltcp knows nothing. As in BSD and Linux, the pointer names the byte after
//! the urgent one, and a later mark replaces an earlier. See RFC 6093.

use smoltcp::socket::tcp::State;

use crate::{Connection, Segment, Storage};

/// The urgent byte's place in the stream that is received. It lasts until that byte has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// How many bytes are to be read before it. They need not have come yet.
    pub distance: usize,
    pub byte: UrgentByte,
}

/// A copy that can be had ahead of its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrgentByte {
    Awaited,
    Arrived(u8),
    Taken,
}

impl<S: Storage> Connection<S> {
    /// Makes the last byte that was written urgent.
    pub fn urge(&mut self) {
        self.ledger.urgent = Some(self.ledger.written);
    }

    #[inline]
    pub fn mark(&self) -> Option<Mark> {
        self.mark
    }

    pub fn take_urgent_byte(&mut self) {
        self.mark = self.mark.map(|mark| Mark { byte: UrgentByte::Taken, ..mark });
    }

    /// Drops the urgent byte from the stream, if it is the next.
    pub fn skip_urgent_byte(&mut self) {
        if self.mark.is_some_and(|mark| mark.distance == 0) {
            let _ = self.read(|bytes| Ok::<_, ()>(bytes.len().min(1)));
        }
    }

    /// To be called before `receive`. Returns whether the segment brings a new mark. Unless urgent
    /// bytes are `inline`, the one that it replaces is dropped if the reader has come up to it.
    #[inline]
    pub fn heed_urgency(&mut self, segment: &Segment, inline: impl FnOnce() -> bool) -> bool {
        (segment.tcp.urg() || self.mark.is_some()) && self.follow_pointer(segment, inline())
    }

    #[cold]
    fn follow_pointer(&mut self, segment: &Segment, is_inline: bool) -> bool {
        let (tcp, state) = (&segment.tcp, self.socket().state());
        let start = |unread: i32| tcp.seq_number().0.wrapping_sub(unread) as isize;
        let is_credible = !matches!(state, State::Listen | State::SynSent)
            && self.is_worth_a_look(state, segment)
            && (tcp.ack() && !tcp.syn() && !tcp.rst())
            && start(self.ledger.unread.0).unsigned_abs() <= self.socket().recv_capacity();
        if !is_credible {
            return false;
        }
        let distance = |unread| start(unread) + tcp.urgent_at() as isize - 1;
        let first_news = self.unread().max(self.mark.map_or(0, |mark| mark.distance + 1));
        let is_new = tcp.urg() && distance(self.ledger.unread.0) >= first_news as isize;
        if is_new {
            if !is_inline {
                self.skip_urgent_byte();
            }
            let distance = distance(self.ledger.unread.0) as usize;
            self.mark = Some(Mark { distance, byte: UrgentByte::Awaited });
        }
        if let Some(Mark { distance, byte: byte @ UrgentByte::Awaited }) = &mut self.mark
            && let Ok(at) = usize::try_from(*distance as isize - start(self.ledger.unread.0))
            && let Some(&value) = tcp.payload().get(at)
        {
            *byte = UrgentByte::Arrived(value);
        }
        is_new
    }
}
