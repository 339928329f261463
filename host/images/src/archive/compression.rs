//! Compression, known by a stream's first bytes since names and media types lie.

use std::io::{BufReader, Cursor, Read};

use flate2::bufread::MultiGzDecoder;

use super::zstd::ZstdReader;
use crate::ArchiveError;

const BUFFER: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    fn detect(start: &[u8]) -> Result<Self, ArchiveError> {
        match start {
            [0x1f, 0x8b, 0x08, ..] => Ok(Self::Gzip),
            // A frame, or a skippable frame (RFC 8878, 3.1).
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                Err(ArchiveError::UnsupportedCompression("xz"))
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => {
                Err(ArchiveError::UnsupportedCompression("bzip2"))
            }
            _ => Ok(Self::None),
        }
    }
}

/// Checksums come last, so they are checked only if the result is read to its end.
pub(crate) fn decompress<'a>(
    mut source: impl Read + 'a,
) -> Result<(Compression, Box<dyn Read + 'a>), ArchiveError> {
    let mut start = Vec::new();
    source.by_ref().take(8).read_to_end(&mut start)?;
    let compression = Compression::detect(&start)?;
    let whole = BufReader::with_capacity(BUFFER, Cursor::new(start).chain(source));
    let reader: Box<dyn Read> = match compression {
        Compression::None => Box::new(whole),
        Compression::Gzip => Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(whole))),
        Compression::Zstd => Box::new(ZstdReader::new(whole)),
    };
    Ok((compression, reader))
}
