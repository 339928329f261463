//! One interface's rings. The other side of each is the switch or the stack itself, and is trusted.

use core::convert::Infallible;

use bulkhead_abi::network::Record;
use bulkhead_base::Result;
use bulkhead_packet_ring::{Consumer, Producer};
use bulkhead_socket::links::Traffic;
use bulkhead_tcp::Link;

pub struct Wire {
    pub sender: Producer,
    pub traffic: &'static Traffic,
}

impl Wire {
    /// `None` if there is no room. The doorbell will then ring when there may be.
    #[inline]
    pub fn try_send(
        &mut self,
        length: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Option<Result<()>> {
        self.has_room(length).then(|| self.push(length, 0, fill))?
    }

    #[inline]
    fn push<Error>(
        &mut self,
        length: usize,
        segment_size: u16,
        fill: impl FnOnce(&mut [u8]) -> core::result::Result<(), Error>,
    ) -> Option<core::result::Result<(), Error>> {
        let record = Record { length: length as u32, segment_size, refused: 0 };
        // SAFETY: the consumer is trusted.
        let pushed = self.sender.push(record, |room| fill(unsafe { room.into_bytes() }))?;
        Some(pushed.inspect(|()| self.traffic.sent.add(length)))
    }
}

impl Link for Wire {
    #[inline]
    fn has_room(&mut self, length: usize) -> bool {
        self.sender.has_room_or_wait(length)
    }

    #[inline]
    fn send(&mut self, length: usize, segment_size: u16, fill: impl FnOnce(&mut [u8])) {
        self.push(length, segment_size, |packet| {
            fill(packet);
            Ok::<_, Infallible>(())
        });
    }
}

/// Hands over up to `limit` packets, each with whether it is one of ours that was refused.
#[inline]
pub fn drain(receiver: &mut Consumer, limit: usize, mut take: impl FnMut(&[u8], bool)) {
    for _ in 0..limit {
        let popped = receiver.pop_if(|packet| {
            // SAFETY: the producer is trusted.
            take(unsafe { packet.bytes() }, packet.record().refused != 0);
            true
        });
        if popped != Ok(Some(true)) {
            break;
        }
    }
}
