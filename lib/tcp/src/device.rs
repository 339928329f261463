//! A [`Link`], as smoltcp wants to see it.

use core::num::NonZeroUsize;

use smoltcp::phy::{
    ChecksumCapabilities, Device, DeviceCapabilities, Medium, PacketMeta, RxToken, TxToken,
};
use smoltcp::time::Instant;

use crate::ledger::Ledger;

/// Where IP packets go.
pub trait Link {
    fn has_room(&mut self, length: usize) -> bool;

    /// Only after `has_room`. `segment_size` is not zero for a packet that is longer than the MTU,
    /// and must be cut into payloads of that size before it goes on a real link.
    fn send(&mut self, length: usize, segment_size: u16, fill: impl FnOnce(&mut [u8]));
}

pub(crate) struct Adaptor<'a, L> {
    pub link: &'a mut L,
    pub ledger: &'a mut Ledger,
    pub arriving: Option<&'a [u8]>,
}

pub(crate) struct Arriving<'a>(&'a [u8]);

pub(crate) struct Leaving<'a, L> {
    link: &'a mut L,
    ledger: &'a mut Ledger,
    segment_size: u16,
}

impl<L: Link> Device for Adaptor<'_, L> {
    type RxToken<'a>
        = Arriving<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = Leaving<'a, L>
    where
        Self: 'a;

    fn receive(&mut self, now: Instant) -> Option<(Arriving<'_>, Leaving<'_, L>)> {
        self.arriving.take().map(Arriving).zip(self.transmit(now))
    }

    fn transmit(&mut self, _: Instant) -> Option<Leaving<'_, L>> {
        Some(Leaving { link: self.link, ledger: self.ledger, segment_size: 0 })
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ip;
        capabilities.max_transmission_unit = self.ledger.mtu;
        capabilities.checksum = ChecksumCapabilities::ignored();
        if self.ledger.longest_packet > self.ledger.mtu {
            capabilities.segmentation.tcpv4 = NonZeroUsize::new(self.ledger.longest_packet);
        }
        capabilities
    }
}

impl RxToken for Arriving<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl<L: Link> TxToken for Leaving<'_, L> {
    fn set_meta(&mut self, meta: PacketMeta) {
        self.segment_size = meta.segmentation_offload_size.map_or(0, u16::from);
    }

    #[inline]
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, write: F) -> R {
        if !self.link.has_room(length) {
            // Only an answer to a segment comes here, which is short, and may be lost like any other.
            return write(&mut [0; 128][..length]);
        }
        let mut result = None;
        self.link.send(length, self.segment_size, |packet| {
            result = Some(write(packet));
            self.ledger.note_sent(packet);
        });
        result.expect("a link with room sends")
    }
}
