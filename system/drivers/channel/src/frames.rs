//! Cutting the host's bytes into frames.

use bulkhead_abi::channel::{FrameHeader, FrameKind};
use zerocopy::IntoBytes;

#[derive(Clone, Copy, Default)]
pub struct Deframer {
    header: FrameHeader,
    header_filled: usize,
}

impl Deframer {
    /// Takes the next piece off `bytes`: a frame without a payload, or some of a payload. `None` if
    /// they end within a header.
    pub fn cut<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<(FrameHeader, &'a [u8])> {
        let missing = &mut self.header.as_mut_bytes()[self.header_filled..];
        let part = bytes.split_off(..missing.len().min(bytes.len()))?;
        missing[..part.len()].copy_from_slice(part);
        self.header_filled += part.len();
        if self.header_filled < size_of::<FrameHeader>() {
            return None;
        }
        let header = self.header;
        let left = if header.kind == FrameKind::Data as u16 { header.count as usize } else { 0 };
        let payload = bytes.split_off(..left.min(bytes.len()))?;
        self.header.count = (left - payload.len()) as u32;
        if self.header.count == 0 {
            self.header_filled = 0;
        }
        Some((header, payload))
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
            for mut bytes in stream.chunks(size) {
                while !bytes.is_empty() {
                    let Some((header, payload)) = deframer.cut(&mut bytes) else { continue };
                    match header.session {
                        2 => credits.push(header.count),
                        session => data.extend(payload.iter().map(|&byte| (session, byte))),
                    }
                }
            }
            let expected: Vec<_> = [1, 1, 1, 1, 1, 3, 3].into_iter().zip(*b"hellook").collect();
            assert_eq!((data, credits), (expected, vec![77]));
        }
    }
}
