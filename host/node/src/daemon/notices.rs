//! Separates a personality's notices from its text, on its outbound control lane.

use bulkhead_abi::launch::{Notice, NoticeKind};
use zerocopy::FromBytes;

use crate::state::Exit;

#[derive(Default)]
pub struct Notices {
    partial: Vec<u8>,
    /// Each kind counts once, so a tenant cannot queue them without end.
    seen: Vec<NoticeKind>,
}

impl Notices {
    /// Returns the text in `data`, and the notices that it completes.
    pub fn sift(&mut self, data: &[u8]) -> (Vec<u8>, Vec<(NoticeKind, Exit)>) {
        let (mut text, mut notices) = (Vec::new(), Vec::new());
        for &byte in data {
            if byte != 0 && self.partial.is_empty() {
                text.push(byte);
                continue;
            }
            self.partial.push(byte);
            if let Ok(notice) = Notice::read_from_bytes(&self.partial) {
                self.partial.clear();
                let kind = NoticeKind::from_number(notice.kind.into());
                if let Some(kind) = kind.filter(|kind| !self.seen.contains(kind)) {
                    self.seen.push(kind);
                    notices.push((kind, notice.outcome.into()));
                }
            }
        }
        (text, notices)
    }
}
