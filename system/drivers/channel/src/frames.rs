//! Cutting the host's bytes into frames.

use bulkhead_abi::channel::{FrameHeader, FrameKind};
use zerocopy::IntoBytes;

#[derive(Default)]
pub struct Deframer {
    header: FrameHeader,
    header_filled: usize,
}

impl Deframer {
    /// Calls `accept` once for a frame without a payload, and once for each piece of a payload.
    pub fn feed(&mut self, mut bytes: &[u8], mut accept: impl FnMut(&FrameHeader, &[u8])) {
        while !bytes.is_empty() {
            let missing = &mut self.header.as_mut_bytes()[self.header_filled..];
            let (part, rest) = bytes.split_at(missing.len().min(bytes.len()));
            missing[..part.len()].copy_from_slice(part);
            self.header_filled += part.len();
            if self.header_filled < size_of::<FrameHeader>() {
                return;
            }
            let mut left = if self.header.kind == FrameKind::Data as u16 {
                self.header.count as usize
            } else {
                0
            };
            let payload;
            (payload, bytes) = rest.split_at(left.min(rest.len()));
            accept(&self.header, payload);
            left -= payload.len();
            self.header.count = left as u32;
            if left == 0 {
                self.header_filled = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let header = |session, kind: FrameKind, count| FrameHeader {
            session,
            lane: 3,
            kind: kind as u16,
            count,
        };
        let frames = [
            header(1, FrameKind::Data, 5),
            header(2, FrameKind::Credit, 77),
            header(3, FrameKind::Data, 2),
        ];
        let stream =
            [frames[0].as_bytes(), b"hello", frames[1].as_bytes(), frames[2].as_bytes(), b"ok"]
                .concat();
        for size in 1..=stream.len() {
            let (mut deframer, mut data, mut credits) =
                (Deframer::default(), Vec::new(), Vec::new());
            for piece in stream.chunks(size) {
                deframer.feed(piece, |header, payload| match header.session {
                    2 => credits.push(header.count),
                    session => data.extend(payload.iter().map(|&byte| (session, byte))),
                });
            }
            let expected: Vec<_> = [1, 1, 1, 1, 1, 3, 3].into_iter().zip(*b"hellook").collect();
            assert_eq!((data, credits), (expected, vec![77]));
        }
    }
}
