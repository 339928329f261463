//! Collects orders from the inbound control lane. A job's bytes may be more than the ring holds.

use alloc::vec::Vec;

use bulkhead_abi::launch::{Order, OrderKind};
use bulkhead_base::{Errno, Result};
use bulkhead_vfs::Sink;
use zerocopy::{FromZeros, IntoBytes};

use super::ring::Ring;

pub struct Received {
    pub kind: OrderKind,
    pub value: u32,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Orders {
    /// With how many of its bytes have come.
    incomplete: Option<(Received, usize)>,
}

impl Orders {
    /// With `None`, the doorbell will ring for more. After an error the lane has lost its place.
    pub fn next(&mut self, ring: &mut Ring) -> Result<Option<Received>> {
        if self.incomplete.is_none() {
            self.incomplete = header(ring)?.map(|order| (order, 0));
        }
        let Some((order, filled)) = &mut self.incomplete else { return Ok(None) };
        while *filled < order.bytes.len() {
            let mut sink = Sink::own(&mut order.bytes[*filled..]);
            match ring.read(&mut sink) {
                Err(Errno::EAGAIN) => return Ok(None),
                Ok(()) if sink.done() == 0 => return Err(Errno::EINVAL),
                result => *filled += result.map(|()| sink.done())?,
            }
        }
        Ok(self.incomplete.take().map(|(order, _)| order))
    }
}

fn header(ring: &mut Ring) -> Result<Option<Received>> {
    if ring.look(size_of::<Order>())?.total < size_of::<Order>() {
        return Ok(None);
    }
    let mut order = Order::new_zeroed();
    ring.read(&mut Sink::own(order.as_mut_bytes()))?;
    let kind = OrderKind::from_number(order.kind.into()).ok_or(Errno::EINVAL)?;
    let mut bytes = Vec::new();
    if !matches!(kind, OrderKind::Signal | OrderKind::Resize | OrderKind::Go | OrderKind::KeepStill)
    {
        bytes.try_reserve_exact(order.value as usize)?;
        bytes.resize(order.value as usize, 0);
    }
    Ok(Some(Received { kind, value: order.value, bytes }))
}
