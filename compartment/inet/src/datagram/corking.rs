//! One UDP message from several calls, under `MSG_MORE` or `UDP_CORK`. The first call addresses it.

use alloc::boxed::Box;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::Source;

use super::Datagrams;
use super::sending::Label;
use crate::allowance;
use crate::stack::Stack;

/// From <linux/udp.h>.
pub const UDP_CORK: u32 = 1;

pub(super) struct Draft {
    pub label: Label,
    pub bytes: Vec<u8>,
}

impl Datagrams {
    /// As on Linux, an error loses what had been gathered.
    #[cold]
    pub(super) fn extend_draft(
        &self,
        stack: &mut Stack,
        label: Label,
        draft: Option<Box<Draft>>,
        source: &mut Source,
        has_more: bool,
    ) -> Result<()> {
        let mut draft = draft.unwrap_or_else(|| Box::new(Draft { label, bytes: Vec::new() }));
        let (old, added) = (draft.bytes.len(), source.remaining());
        if old + added > label.longest {
            return Err(Errno::EMSGSIZE);
        }
        let result = if has_more {
            allowance::claim(added)?;
            draft.bytes.try_reserve(added)?;
            draft.bytes.resize(old + added, 0);
            if source.take(&mut draft.bytes[old..])? < added {
                return Err(Errno::EFAULT);
            }
            Ok(())
        } else {
            self.emit(stack, &label, &draft.bytes, source)
        };
        if has_more || result == Err(Errno::EAGAIN) {
            stack.mailboxes.get(self.number).draft = Some(draft);
        }
        result
    }

    /// Uncorking cannot wait, so a message that finds the ring full is lost.
    pub(super) fn set_corked(&self, stack: &mut Stack, is_corked: bool) {
        let mailbox = stack.mailboxes.get(self.number);
        mailbox.is_corked = is_corked;
        if let Some(draft) = mailbox.draft.take_if(|_| !is_corked) {
            let _ = self.emit(stack, &draft.label, &draft.bytes, &mut Source::own(&[]));
        }
    }
}
