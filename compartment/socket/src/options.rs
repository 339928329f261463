//! The options that all sockets have. See socket(7).

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use bulkhead_base::clock::Timeval;
use bulkhead_base::{Errno, Result};
use linux_raw_sys::net::*;
use zerocopy::{FromBytes, IntoBytes};

use crate::{LARGEST_BUFFER, Socket};

const SMALLEST_SEND_BUFFER: u32 = 4608;
const SMALLEST_RECEIVE_BUFFER: u32 = 2304;

/// The options that no protocol needs to see.
#[derive(Default)]
pub struct Settings {
    /// In nanoseconds, or zero for none.
    pub send_timeout: AtomicU64,
    pub receive_timeout: AtomicU64,
    pub lingers: AtomicBool,
    pub linger_seconds: AtomicU32,
    /// There is one queue for all packets, so it changes nothing.
    priority: AtomicU32,
}

impl Settings {
    pub fn copy(&self) -> Self {
        Self {
            send_timeout: self.send_timeout.load(Relaxed).into(),
            receive_timeout: self.receive_timeout.load(Relaxed).into(),
            lingers: self.lingers.load(Relaxed).into(),
            linger_seconds: self.linger_seconds.load(Relaxed).into(),
            priority: self.priority.load(Relaxed).into(),
        }
    }
}

fn parse<T: FromBytes>(value: &[u8]) -> Result<T> {
    T::read_from_prefix(value).map(|(value, _)| value).map_err(|_| Errno::EINVAL)
}

/// A negative time means not to wait at all.
fn parse_timeout(value: &[u8]) -> Result<u64> {
    let time: Timeval = parse(value)?;
    let length = Timeval { seconds: time.seconds.max(0), ..time }.nanoseconds();
    length.map(|length| if time.seconds < 0 { 1 } else { length }).map_err(|_| Errno::EDOM)
}

impl Socket {
    fn switch(&self, name: u32) -> Option<&AtomicBool> {
        let common = self.protocol.common();
        Some(match name {
            SO_REUSEADDR => &common.reuse_address,
            SO_REUSEPORT => &common.reuse_port,
            SO_BROADCAST => &common.broadcast,
            SO_KEEPALIVE => &common.keep_alive,
            SO_PASSCRED => &common.passes_credentials,
            SO_OOBINLINE => &common.urgent_data_is_inline,
            _ => return None,
        })
    }

    pub(crate) fn set_option(&self, name: u32, value: &[u8]) -> Result<()> {
        let (common, settings) = (self.protocol.common(), &self.settings);
        let number: u32 = parse(value)?;
        let doubled = number.min(LARGEST_BUFFER) * 2;
        match name {
            _ if let Some(switch) = self.switch(name) => switch.store(number != 0, Relaxed),
            SO_SNDBUF => common.send_buffer.store(doubled.max(SMALLEST_SEND_BUFFER), Relaxed),
            SO_RCVBUF => common.receive_buffer.store(doubled.max(SMALLEST_RECEIVE_BUFFER), Relaxed),
            SO_SNDTIMEO | SO_SNDTIMEO_NEW => {
                settings.send_timeout.store(parse_timeout(value)?, Relaxed)
            }
            SO_RCVTIMEO | SO_RCVTIMEO_NEW => {
                settings.receive_timeout.store(parse_timeout(value)?, Relaxed)
            }
            SO_LINGER => {
                let [is_on, seconds]: [u32; 2] = parse(value)?;
                settings.lingers.store(is_on != 0, Relaxed);
                if is_on != 0 {
                    settings.linger_seconds.store(seconds, Relaxed);
                }
                common.resets_on_close.store(is_on != 0 && seconds == 0, Relaxed);
            }
            SO_PRIORITY => settings.priority.store(number, Relaxed),
            SO_TIMESTAMP | SO_TIMESTAMPNS | SO_TIMESTAMP_NEW | SO_TIMESTAMPNS_NEW => {
                common.stamp.store(if number == 0 { 0 } else { name }, Relaxed)
            }
            SO_RCVLOWAT => common.low_water.store(number.clamp(1, i32::MAX as u32), Relaxed),
            // GAP: these can be set only to what they are.
            SO_DEBUG | SO_DONTROUTE if number == 0 => {}
            // No compartment has `CAP_NET_ADMIN`.
            SO_SNDBUFFORCE | SO_RCVBUFFORCE | SO_MARK => return Err(Errno::EPERM),
            _ => return self.protocol.set_option(SOL_SOCKET, name, value),
        }
        self.protocol.options_changed();
        Ok(())
    }

    pub(crate) fn option(&self, name: u32) -> Result<Vec<u8>> {
        let (common, settings) = (self.protocol.common(), &self.settings);
        let time = |timeout: &AtomicU64| {
            Ok(Timeval::from_nanoseconds(timeout.load(Relaxed)).as_bytes().into())
        };
        let number: u32 = match name {
            _ if let Some(switch) = self.switch(name) => switch.load(Relaxed).into(),
            SO_DOMAIN => common.identity.family,
            SO_TYPE => common.identity.kind,
            SO_PROTOCOL => common.identity.protocol,
            SO_ACCEPTCONN => common.is_listening.load(Relaxed).into(),
            SO_ERROR => common.check().err().map_or(0, Errno::number),
            SO_SNDBUF => common.send_buffer.load(Relaxed),
            SO_RCVBUF => common.receive_buffer.load(Relaxed),
            SO_PRIORITY => settings.priority.load(Relaxed),
            SO_TIMESTAMP | SO_TIMESTAMPNS | SO_TIMESTAMP_NEW | SO_TIMESTAMPNS_NEW => {
                (common.stamp.load(Relaxed) == name).into()
            }
            SO_RCVLOWAT => common.low_water.load(Relaxed),
            SO_SNDLOWAT => 1,
            SO_COOKIE => return Ok(common.inode.load(Relaxed).as_bytes().into()),
            SO_DEBUG | SO_DONTROUTE | SO_MARK => 0,
            SO_SNDTIMEO | SO_SNDTIMEO_NEW => return time(&settings.send_timeout),
            SO_RCVTIMEO | SO_RCVTIMEO_NEW => return time(&settings.receive_timeout),
            SO_LINGER => {
                let is_on = u32::from(settings.lingers.load(Relaxed));
                return Ok([is_on, settings.linger_seconds.load(Relaxed)].as_bytes().into());
            }
            _ => return self.protocol.option(SOL_SOCKET, name),
        };
        Ok(number.as_bytes().into())
    }
}
