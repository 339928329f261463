//! What has happened to the slave's queues, for a master in packet mode. See `TIOCPKT` in ioctl_tty(2).

use linux_raw_sys::general::{IXON, VSTART, VSTOP};

use super::Settings;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct Notices: u8 {
        const FLUSHED_INPUT = 1 << 0;
        const FLUSHED_OUTPUT = 1 << 1;
        const STOPPED = 1 << 2;
        const STARTED = 1 << 3;
        /// The usual two keys no longer control the flow.
        const KEYS_OFF = 1 << 4;
        const KEYS_ON = 1 << 5;
    }
}

impl Notices {
    pub(super) fn note_flow(&mut self, is_running: bool) {
        self.set(Self::STARTED, is_running);
        self.set(Self::STOPPED, !is_running);
    }

    pub(super) fn note_settings(&mut self, old: &Settings, new: &Settings) {
        let has_keys =
            |it: &Settings| it.has_input(IXON) && it.is(0x13, VSTOP) && it.is(0x11, VSTART);
        if has_keys(old) != has_keys(new) {
            self.set(Self::KEYS_ON, has_keys(new));
            self.set(Self::KEYS_OFF, !has_keys(new));
        }
    }
}
