//! Control messages in the program's memory. See cmsg(3).

use alloc::vec::Vec;

use bulkhead_base::clock::{self, Timespec, Timeval};
use bulkhead_base::{Errno, Result, UserAddress};
use linux_raw_sys::net::{SO_TIMESTAMP, SO_TIMESTAMP_NEW, SOL_SOCKET};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Control;

/// Linux's `optmem_max`.
const MOST_BYTES: usize = 128 << 10;

/// A `struct cmsghdr`.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Header {
    length: usize,
    level: u32,
    kind: u32,
}

impl Control {
    pub const HEADER_SIZE: usize = size_of::<Header>();

    pub(crate) const STAMP_SPACE: usize = Self::HEADER_SIZE + size_of::<Timespec>();

    /// `kind` is the option that asks for it. A message that came before that was set has no arrival.
    #[cold]
    pub(crate) fn stamp(kind: u32, arrival: u64) -> Self {
        let time = if arrival == 0 { clock::realtime() } else { arrival };
        let data = match kind {
            SO_TIMESTAMP | SO_TIMESTAMP_NEW => Timeval::from_nanoseconds(time).as_bytes().into(),
            _ => Timespec::from_nanoseconds(time).as_bytes().into(),
        };
        Control { level: SOL_SOCKET, kind, data }
    }

    /// As `CMSG_SPACE`.
    pub fn space(&self) -> usize {
        Self::HEADER_SIZE + self.data.len().next_multiple_of(align_of::<Header>())
    }
}

#[inline(never)]
pub fn read(address: UserAddress, length: usize) -> Result<Vec<Control>> {
    if length > MOST_BYTES {
        return Err(Errno::ENOBUFS);
    }
    let (mut rest, mut messages) = (address.slice(length)?, Vec::new());
    while rest.len() >= Control::HEADER_SIZE {
        let Header { length, level, kind } = rest.address().cast().read()?;
        if !(Control::HEADER_SIZE..=rest.len()).contains(&length) {
            return Err(Errno::EINVAL);
        }
        let mut message = Control { level, kind, data: Vec::new() };
        message.data.try_reserve_exact(length - Control::HEADER_SIZE)?;
        message.data.resize(length - Control::HEADER_SIZE, 0);
        rest.skip(Control::HEADER_SIZE).read(&mut message.data)?;
        rest = rest.skip(message.space());
        messages.try_reserve(1)?;
        messages.push(message);
    }
    Ok(messages)
}

/// Returns how much of the room it used, and whether it had to leave anything out.
#[inline(never)]
pub fn write(messages: &[Control], address: UserAddress, room: usize) -> Result<(usize, bool)> {
    let (mut rest, mut is_cut) = (address.slice(room)?, false);
    for message @ &Control { level, kind, ref data } in messages {
        let length = Control::HEADER_SIZE + data.len();
        is_cut |= length > rest.len();
        if rest.len() >= Control::HEADER_SIZE {
            rest.write(Header { length: length.min(rest.len()), level, kind }.as_bytes())?;
            rest.skip(Control::HEADER_SIZE).write(data)?;
            rest = rest.skip(message.space());
        }
    }
    Ok((room - rest.len(), is_cut))
}
