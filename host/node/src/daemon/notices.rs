//! Separates a personality's notices from its text, on its outbound control lane.

use bulkhead_abi::launch::{MAX_NOTICE_BODY, Notice, NoticeKind};
use zerocopy::FromBytes;

#[derive(Default)]
pub struct Notices {
    partial: Vec<u8>,
}

pub struct Heard {
    /// `None` if it makes no sense.
    pub kind: Option<NoticeKind>,
    pub body: Vec<u8>,
}

/// How much of the lane a notice with that body has taken.
pub fn footprint(body: &[u8]) -> u32 {
    (size_of::<Notice>() + body.len()) as u32
}

impl Notices {
    /// Returns the text in `data`, and the notices that it completes.
    pub fn sift(&mut self, mut data: &[u8]) -> (Vec<u8>, Vec<Heard>) {
        let (mut text, mut notices) = (Vec::new(), Vec::new());
        while !data.is_empty() {
            if self.partial.is_empty() {
                let length = data.iter().position(|&byte| byte == 0).unwrap_or(data.len());
                text.extend(data.split_off(..length).unwrap_or_default());
            }
            let length = self.missing().min(data.len());
            self.partial.extend(data.split_off(..length).unwrap_or_default());
            if self.missing() == 0 {
                let kind = self.head().and_then(|head| NoticeKind::from_number(head.kind.into()));
                let body = std::mem::take(&mut self.partial).split_off(size_of::<Notice>());
                notices.push(Heard { kind, body });
            }
        }
        (text, notices)
    }

    /// `None` until it is whole, and if no notice can be so long.
    fn head(&self) -> Option<Notice> {
        let (head, _) = Notice::read_from_prefix(&self.partial).ok()?;
        (head.length as usize <= MAX_NOTICE_BODY).then_some(head)
    }

    fn missing(&self) -> usize {
        size_of::<Notice>() + self.head().map_or(0, |head| head.length as usize)
            - self.partial.len()
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn notices_survive_being_cut_anywhere_and_one_that_is_too_long_has_no_body() {
        let head = |length| Notice { marker: 0, kind: NoticeKind::Part as u32, length };
        let stream =
            [b"a", head(3).as_bytes(), b"\0x\0b", head(u32::MAX).as_bytes(), b"c"].concat();
        for size in 1..=stream.len() {
            let (mut notices, mut text, mut heard) = (Notices::default(), Vec::new(), Vec::new());
            for piece in stream.chunks(size) {
                let (more_text, more) = notices.sift(piece);
                text.extend(more_text);
                heard.extend(more.into_iter().map(|it| (it.kind, it.body)));
            }
            assert_eq!(text, b"abc");
            assert_eq!(heard, [(Some(NoticeKind::Part), b"\0x\0".to_vec()), (None, Vec::new())]);
        }
    }
}
