//! Urgent data on a stream, as TCP has it.
//!
//! The urgent byte is a message of its own, the *mark*. Taking the byte leaves that message empty.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use linux_raw_sys::net::SOCK_STREAM;

use crate::message::Message;
use crate::socket::{State, UnixSocket};

impl State {
    /// An earlier urgent byte that is still there becomes an ordinary one.
    #[cold]
    pub fn move_mark_to(&mut self, message: &Message) {
        for earlier in self.inbox.iter_mut().filter(|earlier| !earlier.unread().is_empty()) {
            earlier.is_mark = false;
        }
        self.urgent_byte = message.unread().first().copied();
    }

    /// Goes past the marks at the front that a read leaves out. Returns how many a peek must skip.
    #[cold]
    pub fn pass_marks(&mut self, is_inline: bool, peeks: bool) -> usize {
        let is_hidden = |it: &&Message| it.is_mark && (!is_inline || it.unread().is_empty());
        let count = self.inbox.iter().take_while(is_hidden).count();
        if peeks {
            return count;
        }
        // A mark holds no files, so it can be dropped under the lock.
        if self.inbox.drain(..count).any(|mark| !mark.unread().is_empty()) {
            self.urgent_byte = None;
        }
        0
    }
}

impl UnixSocket {
    pub fn take_urgent_byte(&self, peeks: bool) -> Result<u8> {
        if self.kind() != SOCK_STREAM {
            return Err(Errno::EOPNOTSUPP);
        }
        let mut state = self.state.lock();
        let is_inline = self.common.urgent_data_is_inline.load(Relaxed);
        let byte = state.urgent_byte.filter(|_| !is_inline).ok_or(Errno::EINVAL)?;
        if let Some(mark) = state.inbox.iter_mut().rfind(|message| message.is_mark && !peeks) {
            mark.taken = 1;
            state.urgent_byte = None;
        }
        Ok(byte)
    }
}
