//! What is on its way to the screen, and where that leaves the cursor.

use alloc::collections::VecDeque;

use bulkhead_base::Result;
use linux_raw_sys::general::{OCRNL, OLCUC, ONLCR, ONLRET, ONOCR, OPOST, XTABS};

use super::{Notices, Settings};

pub const TAB: usize = 8;
pub const BACKSPACE: u8 = 8;

/// When this much is unread, writers have to wait. Echoes cannot, and are lost past the second.
const MAX_WRITTEN: usize = 16 << 10;
const MAX_ECHOED: usize = 64 << 10;
/// On Linux, this much has reached the master's own queue, out of reach of a flush.
const DELIVERED: usize = 4095;

#[derive(Default)]
pub struct Output {
    bytes: VecDeque<u8>,
    flow: Flow,
    pub notices: Notices,
    /// The last bytes, which were echoed since the flow stopped.
    held: usize,
    pub(super) column: usize,
    /// Where the line that is being edited starts.
    pub(super) margin: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Running,
    /// By a key.
    Stopped,
    /// By `tcflow`, which no key undoes.
    Suspended,
}

impl Output {
    pub fn room(&self) -> usize {
        if self.flow == Flow::Running { MAX_WRITTEN.saturating_sub(self.bytes.len()) } else { 0 }
    }

    /// Returns how many of `wanted` bytes may now be written.
    pub fn reserve(&mut self, wanted: usize) -> Result<usize> {
        let count = wanted.min(self.room());
        self.bytes.try_reserve(count * TAB)?;
        Ok(count)
    }

    pub fn unread(&self) -> usize {
        self.bytes.len() - self.held
    }

    pub fn peek(&mut self) -> &[u8] {
        let count = self.unread();
        &self.bytes.make_contiguous()[..count]
    }

    pub fn consume(&mut self, count: usize) {
        self.bytes.drain(..count);
    }

    pub fn flush(&mut self) {
        self.bytes.truncate(self.unread().min(DELIVERED));
        self.held = 0;
        self.notices |= Notices::FLUSHED_OUTPUT;
    }

    fn set_flow(&mut self, flow: Flow) {
        let is_running = flow == Flow::Running;
        if is_running != (self.flow == Flow::Running) {
            self.notices.note_flow(is_running);
            self.held = 0;
        }
        self.flow = flow;
    }

    pub(super) fn stop(&mut self) {
        if self.flow == Flow::Running {
            self.set_flow(Flow::Stopped);
        }
    }

    pub(super) fn start(&mut self) {
        if self.flow == Flow::Stopped {
            self.set_flow(Flow::Running);
        }
    }

    pub fn suspend(&mut self) {
        self.set_flow(Flow::Suspended);
    }

    pub fn resume(&mut self) {
        if self.flow == Flow::Suspended {
            self.set_flow(Flow::Running);
        }
    }

    pub fn put_raw(&mut self, bytes: &[u8]) {
        if self.bytes.len() < MAX_ECHOED && self.bytes.try_reserve(bytes.len()).is_ok() {
            self.bytes.extend(bytes);
            self.held += if self.flow == Flow::Running { 0 } else { bytes.len() };
        }
    }

    pub(super) fn put(&mut self, settings: &Settings, mut byte: u8) {
        match byte {
            _ if !settings.has_output(OPOST) => {}
            b'\n' => {
                if settings.output & (ONLCR | ONLRET) != 0 {
                    self.column = 0;
                }
                self.margin = self.column;
                if settings.has_output(ONLCR) {
                    return self.put_raw(b"\r\n");
                }
            }
            b'\r' if settings.has_output(ONOCR) && self.column == 0 => return,
            b'\r' => {
                if !settings.has_output(OCRNL) || settings.has_output(ONLRET) {
                    (self.column, self.margin) = (0, 0);
                }
                if settings.has_output(OCRNL) {
                    byte = b'\n';
                }
            }
            b'\t' => {
                let width = TAB - self.column % TAB;
                self.column += width;
                if settings.has_output(XTABS) {
                    return self.put_raw(&[b' '; TAB][..width]);
                }
            }
            BACKSPACE => self.column = self.column.saturating_sub(1),
            _ if byte.is_ascii_control() || settings.continues(byte) => {}
            _ => {
                self.column += 1;
                if settings.has_output(OLCUC) {
                    byte.make_ascii_uppercase();
                }
            }
        }
        self.put_raw(&[byte]);
    }
}
