//! The state that a protocol shares with the socket around it.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use bulkhead_base::{Errno, Mutex, Result, WaitQueue, clock};

use crate::Identity;

/// What every socket has: its queues, its error, and the options of `SOL_SOCKET`.
pub struct Common {
    pub identity: Identity,
    /// Wake both for an error or a hang-up.
    pub readable: WaitQueue,
    pub writable: WaitQueue,
    /// Woken for each new urgent mark.
    pub urgent: WaitQueue,
    /// The inode number and owner of its open file, for the lists of sockets. Zero without one.
    pub inode: AtomicU64,
    pub user: AtomicU32,
    error: Mutex<Option<Errno>>,
    has_error: AtomicBool,
    /// Set by the protocol.
    pub is_listening: AtomicBool,
    /// What `fchmod` had made of the socket's permissions when `bind` was called.
    pub permissions: AtomicU32,
    pub reuse_address: AtomicBool,
    pub reuse_port: AtomicBool,
    pub broadcast: AtomicBool,
    pub keep_alive: AtomicBool,
    pub passes_credentials: AtomicBool,
    pub urgent_data_is_inline: AtomicBool,
    /// `SO_RCVLOWAT`.
    pub low_water: AtomicU32,
    /// The `SO_TIMESTAMP` option that is on, or zero.
    pub(crate) stamp: AtomicU32,
    /// `SO_LINGER` is on, with a time of zero.
    pub resets_on_close: AtomicBool,
    /// As `getsockopt` gives them: twice what was asked for.
    pub send_buffer: AtomicU32,
    pub receive_buffer: AtomicU32,
}

impl Common {
    pub fn new(identity: Identity, send_buffer: u32, receive_buffer: u32) -> Self {
        Common {
            identity,
            readable: WaitQueue::new(),
            writable: WaitQueue::new(),
            urgent: WaitQueue::new(),
            inode: 0.into(),
            user: 0.into(),
            error: Mutex::new(None),
            has_error: false.into(),
            is_listening: false.into(),
            permissions: 0.into(),
            reuse_address: false.into(),
            reuse_port: false.into(),
            broadcast: false.into(),
            keep_alive: false.into(),
            passes_credentials: false.into(),
            urgent_data_is_inline: false.into(),
            low_water: 1.into(),
            stamp: 0.into(),
            resets_on_close: false.into(),
            send_buffer: send_buffer.into(),
            receive_buffer: receive_buffer.into(),
        }
    }

    /// For a socket that this one accepts, which inherits its options.
    pub fn offspring(&self) -> Self {
        let copy = |flag: &AtomicBool| flag.load(Relaxed).into();
        let buffers = (self.send_buffer.load(Relaxed), self.receive_buffer.load(Relaxed));
        Common {
            reuse_address: copy(&self.reuse_address),
            reuse_port: copy(&self.reuse_port),
            keep_alive: copy(&self.keep_alive),
            passes_credentials: copy(&self.passes_credentials),
            urgent_data_is_inline: copy(&self.urgent_data_is_inline),
            low_water: self.low_water.load(Relaxed).into(),
            stamp: self.stamp.load(Relaxed).into(),
            resets_on_close: copy(&self.resets_on_close),
            ..Self::new(self.identity, buffers.0, buffers.1)
        }
    }

    /// The time of day for a message that comes now, or zero if the socket has no use for it.
    #[inline]
    pub fn arrival(&self) -> u64 {
        if self.stamp.load(Relaxed) == 0 { 0 } else { clock::realtime() }
    }

    /// Keeps the error for `SO_ERROR` or `check`, and wakes everyone.
    pub fn fail(&self, errno: Errno) {
        let mut error = self.error.lock();
        *error = Some(errno);
        self.has_error.store(true, Relaxed);
        drop(error);
        self.readable.wake_all();
        self.writable.wake_all();
    }

    #[inline]
    pub fn has_error(&self) -> bool {
        self.has_error.load(Relaxed)
    }

    /// Reports a kept error, once. The protocol calls this where Linux would.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if !self.has_error() {
            return Ok(());
        }
        let mut error = self.error.lock();
        self.has_error.store(false, Relaxed);
        error.take().map_or(Ok(()), Err)
    }
}
