//! The options of `SOL_TCP`.

use alloc::vec::Vec;
use core::mem::offset_of;
use core::ops::RangeInclusive;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::clock::SECOND;
use bulkhead_base::{Errno, Result};
use bulkhead_socket::LONGEST_BACKLOG;
use bulkhead_tcp::KeepAlive;
use linux_raw_sys::net::*;

use super::stream::{Holder, Stage, Stream};
use crate::ip_options::{answer, header_size, integer};

const MILLISECOND: u64 = SECOND / 1000;
const TCP_HEADER_SIZE: u32 = 20;
const CONGESTION_CONTROL: [u8; 16] = *b"reno\0\0\0\0\0\0\0\0\0\0\0\0";

#[derive(Clone, Copy)]
pub struct TcpOptions {
    pub is_corked: bool,
    pub unsent_limit: u32,
    pub largest_segment: Option<u32>,
    /// `TCP_DEFER_ACCEPT`, in seconds.
    pub deferral: u32,
    /// As with `tcp_fastopen` at zero, a listener keeps this and grants no cookies.
    fast_open_backlog: u32,
    /// GAP: small writes never wait for an acknowledgement, even without `TCP_NODELAY`.
    has_no_delay: bool,
    /// In seconds.
    keep_idle: u32,
    keep_interval: u32,
    keep_count: u32,
    /// In milliseconds, or zero for the usual.
    patience: u32,
}

impl Default for TcpOptions {
    fn default() -> Self {
        TcpOptions {
            is_corked: false,
            unsent_limit: u32::MAX,
            largest_segment: None,
            deferral: 0,
            fast_open_backlog: 0,
            has_no_delay: false,
            keep_idle: 7200,
            keep_interval: 75,
            keep_count: 9,
            patience: 0,
        }
    }
}

impl Stream {
    pub(super) fn apply_options(&mut self) {
        let TcpOptions { keep_idle, keep_interval, keep_count: count, patience, .. } = self.options;
        let [idle, interval] =
            [keep_idle, keep_interval].map(|seconds| u64::from(seconds) * SECOND);
        let keeps_alive = self.socket.common.keep_alive.load(Relaxed);
        if let (Stage::Connected(call), true) = (&mut self.stage, self.holder != Holder::Nobody) {
            call.connection.set_keep_alive(keeps_alive.then_some(KeepAlive {
                idle,
                interval,
                count,
            }));
            call.connection
                .set_patience((patience != 0).then_some(u64::from(patience) * MILLISECOND));
        }
    }

    pub(super) fn set_option(&mut self, level: u32, name: u32, value: &[u8]) -> Result<()> {
        if level != SOL_TCP {
            return self.ip_options.set(
                self.socket.family(),
                self.local().port != 0,
                (level, name),
                value,
            );
        }
        if name == TCP_CONGESTION {
            let is_ours = value.split(|&byte| byte == 0).next() == Some(b"reno");
            return is_ours.then_some(()).ok_or(Errno::ENOENT);
        }
        let is_connected = self.connection().is_some();
        let (number, options) = (integer(value)?, &mut self.options);
        let within = |range: RangeInclusive<i32>| {
            range.contains(&number).then_some(number as u32).ok_or(Errno::EINVAL)
        };
        match name {
            TCP_NODELAY => options.has_no_delay = number != 0,
            TCP_CORK => options.is_corked = number != 0,
            TCP_KEEPIDLE => options.keep_idle = within(1..=32_767)?,
            TCP_KEEPINTVL => options.keep_interval = within(1..=32_767)?,
            TCP_KEEPCNT => options.keep_count = within(1..=127)?,
            TCP_USER_TIMEOUT => options.patience = within(0..=i32::MAX)?,
            TCP_NOTSENT_LOWAT => {
                options.unsent_limit = if number == 0 { u32::MAX } else { number as u32 }
            }
            TCP_MAXSEG => {
                options.largest_segment = (number != 0).then(|| within(88..=32_767)).transpose()?
            }
            TCP_DEFER_ACCEPT => options.deferral = number.max(0) as u32,
            TCP_FASTOPEN if is_connected => return Err(Errno::EINVAL),
            TCP_FASTOPEN => options.fast_open_backlog = within(0..=i32::MAX)?.min(LONGEST_BACKLOG),
            TCP_FASTOPEN_CONNECT => return Err(Errno::EOPNOTSUPP),
            // On Linux too it is a hint, which the next segment may overrule.
            TCP_QUICKACK => {}
            _ => return Err(Errno::ENOPROTOOPT),
        }
        if let ((TCP_CORK, false) | (TCP_NODELAY, true), Some(call)) =
            ((name, number != 0), self.call())
        {
            call.corked_until = 0;
        }
        self.apply_options();
        Ok(())
    }

    pub(super) fn option(&mut self, level: u32, name: u32) -> Result<Vec<u8>> {
        let options = &self.options;
        answer(match (level, name) {
            (SOL_TCP, TCP_NODELAY) => options.has_no_delay.into(),
            (SOL_TCP, TCP_CORK) => options.is_corked.into(),
            (SOL_TCP, TCP_KEEPIDLE) => options.keep_idle,
            (SOL_TCP, TCP_KEEPINTVL) => options.keep_interval,
            (SOL_TCP, TCP_KEEPCNT) => options.keep_count,
            (SOL_TCP, TCP_USER_TIMEOUT) => options.patience,
            (SOL_TCP, TCP_NOTSENT_LOWAT) => options.unsent_limit % u32::MAX,
            (SOL_TCP, TCP_DEFER_ACCEPT) => options.deferral,
            (SOL_TCP, TCP_FASTOPEN) => options.fast_open_backlog,
            (SOL_TCP, TCP_QUICKACK) => 1,
            (SOL_TCP, TCP_MAXSEG) => self.segment_size(),
            (SOL_TCP, TCP_CONGESTION) => return Ok(CONGESTION_CONTROL.into()),
            (SOL_TCP, TCP_INFO) => return Ok(self.info()),
            (SOL_IP, IP_MTU) | (SOL_IPV6, IPV6_MTU) => {
                self.call().ok_or(Errno::ENOTCONN)?.way.mtu()
            }
            _ => return self.ip_options.get(self.socket.family(), level, name),
        })
    }

    /// A `tcp_info`. Programs read it whatever length they are told, so it has its first, full size.
    // GAP: it has no times, windows or counts of losses.
    fn info(&self) -> Vec<u8> {
        let mut info = alloc::vec![0; offset_of!(tcp_info, tcpi_pacing_rate)];
        info[offset_of!(tcp_info, tcpi_state)] = self.status() as u8;
        let mut put =
            |offset: usize, value: u32| info[offset..][..4].copy_from_slice(&value.to_ne_bytes());
        put(offset_of!(tcp_info, tcpi_snd_mss), self.segment_size());
        match &self.stage {
            // Servers such as uWSGI and PHP-FPM watch their backlog through these two.
            Stage::Listening(backlog) => {
                put(offset_of!(tcp_info, tcpi_unacked), backlog.ready.len() as u32);
                put(offset_of!(tcp_info, tcpi_sacked), backlog.limit as u32);
            }
            Stage::Connected(call) => put(offset_of!(tcp_info, tcpi_pmtu), call.way.mtu()),
            Stage::Idle => {}
        }
        info
    }

    fn segment_size(&self) -> u32 {
        let usual = match &self.stage {
            Stage::Connected(call) => {
                call.way.mtu() - header_size(self.local().ip) as u32 - TCP_HEADER_SIZE
            }
            _ => TCP_MSS_DEFAULT,
        };
        self.options.largest_segment.unwrap_or(usual)
    }
}
