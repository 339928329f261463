//! TCP sockets before a snapshot, and in a clone.

use bulkhead_base::Errno;
use bulkhead_packet::Ip;
use bulkhead_tcp::Phase;

use super::Streams;
use crate::wires::Way;

impl Streams {
    /// Gives back the pages of empty buffers now, or else each clone would have to.
    pub fn trim_for_good(&mut self) {
        for call in self.all.iter_mut().filter_map(|(_, stream)| stream.call()) {
            call.connection.trim();
            if !call.connection.storage().has_pages() {
                call.trim_at = u64::MAX;
            }
        }
    }

    /// There must be no wire to the switch until they have settled.
    pub fn renew(&mut self, readdress: &impl Fn(&mut Ip)) {
        self.ports.readdress(readdress);
        self.held_up[Way::Ethernet as usize].clear();
        for number in 0..self.all.capacity() {
            let Some(stream) = self.all.get_mut(number) else { continue };
            readdress(&mut stream.bound.ip);
            let Some(call) = stream.call().filter(|call| call.way == Way::Ethernet) else {
                continue;
            };
            let was_live = !matches!(call.connection.phase(), Phase::Over(_));
            call.connection.abort();
            call.is_held_up = false;
            if was_live {
                stream.socket.common.fail(Errno::ECONNRESET);
            }
            self.unsettle(number);
        }
    }
}
