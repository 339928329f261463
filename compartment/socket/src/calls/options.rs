//! `setsockopt` and `getsockopt`.

use bulkhead_base::{Errno, Input, Result, UserAddress, UserPointer};
use bulkhead_vfs::{Caller, Fd};
use linux_raw_sys::net::{SO_PEERGROUPS, SOL_SOCKET};

use super::{Call, with_socket};
use crate::arguments::{Level, room_at};

/// No option looks at more of its value.
const LONGEST_VALUE: usize = 64;

pub fn setsockopt(
    caller: &Caller,
    fd: Fd,
    level: Level,
    name: u32,
    value: Input,
    length: i32,
) -> Result<()> {
    with_socket(caller, fd, |Call { socket, .. }| {
        let mut buffer = [0; LONGEST_VALUE];
        let length = usize::try_from(length).map_err(|_| Errno::EINVAL)?.min(LONGEST_VALUE);
        value.0.slice(length)?.read(&mut buffer)?;
        match level.0 {
            SOL_SOCKET => socket.set_option(name, &buffer[..length]),
            level => socket.protocol.set_option(level, name, &buffer[..length]),
        }
    })
}

pub fn getsockopt(
    caller: &Caller,
    fd: Fd,
    level: Level,
    name: u32,
    out: UserAddress,
    size: UserPointer<i32>,
) -> Result<()> {
    with_socket(caller, fd, |Call { socket, .. }| {
        let room = room_at(size)?;
        let value = match level.0 {
            SOL_SOCKET => socket.option(name)?,
            level => socket.protocol.option(level, name)?,
        };
        // Part of this list would pass for the whole.
        if (level.0, name) == (SOL_SOCKET, SO_PEERGROUPS) && room < value.len() {
            return size.write(&(value.len() as i32)).and(Err(Errno::ERANGE));
        }
        let written = out.slice(room.min(value.len()))?.write(&value)?;
        size.write(&(written as i32))
    })
}
