//! What a program sees of urgent data. See tcp(7) and sockatmark(3).

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::Common;
use bulkhead_tcp::{Connection, Mark, Phase, UrgentByte};

use super::buffers::Buffers;
use super::stream::{Stage, Stream};

/// Which of the unread bytes one call may give. Unless it `peeks`, they start at the first.
#[cold]
pub fn readable(
    connection: &mut Connection<Buffers>,
    common: &Common,
    peeks: bool,
) -> Range<usize> {
    match connection.mark() {
        Some(Mark { distance: distance @ 1.., .. }) => return 0..distance.min(connection.unread()),
        _ if common.urgent_data_is_inline.load(Relaxed) => {}
        Some(_) if peeks => return 1..connection.unread(),
        _ => connection.skip_urgent_byte(),
    }
    0..connection.unread()
}

impl Stream {
    /// How far off the urgent byte is, if reads will leave it out.
    #[inline]
    pub(super) fn hidden_byte(&self) -> Option<usize> {
        let mark = self.connection()?.mark()?;
        (!self.socket.common.urgent_data_is_inline.load(Relaxed)).then_some(mark.distance)
    }

    pub(super) fn urgent_byte(&mut self, peeks: bool) -> Result<Option<u8>> {
        let is_hidden = self.hidden_byte().is_some();
        let call = match &mut self.stage {
            Stage::Listening(_) => return Err(Errno::ENOTCONN),
            Stage::Connected(call) if is_hidden => call,
            _ => return Err(Errno::EINVAL),
        };
        let connection = &mut call.connection;
        let may_come = connection.phase() == Phase::Open
            && !(connection.peer_has_finished() || call.is_shut_for_reading);
        match connection.mark().map(|mark| mark.byte) {
            Some(UrgentByte::Arrived(byte)) => {
                if !peeks {
                    connection.take_urgent_byte();
                }
                Ok(Some(byte))
            }
            Some(UrgentByte::Awaited) if may_come => Err(Errno::EAGAIN),
            Some(UrgentByte::Awaited) => Ok(None),
            _ => Err(Errno::EINVAL),
        }
    }
}
