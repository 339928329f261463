//! What a tar header says. Errors name the field that is corrupt.

use bulkhead_image::build::Attributes;
use bulkhead_image::{Device, Timestamp};
use tar::Header;

use super::Role;
use super::pax::Extensions;

pub(super) type Field = &'static str;

pub struct Entry {
    pub path: Vec<u8>,
    pub kind: Kind,
    pub attributes: Attributes,
    pub role: Option<Role>,
}

pub enum Kind {
    /// The size counts holes too.
    File {
        size: u64,
    },
    Directory,
    Symlink(Vec<u8>),
    HardLink(Vec<u8>),
    CharacterDevice(Device),
    BlockDevice(Device),
    Fifo,
    Unsupported(u8),
}

pub(super) fn checksum_matches(header: &Header) -> bool {
    let (bytes, stated) = (header.as_bytes(), &header.as_old().cksum);
    // The field itself counts as spaces. Some old writers sum signed bytes.
    let sum = |value: fn(&u8) -> i64| {
        bytes.iter().map(value).sum::<i64>() - stated.iter().map(value).sum::<i64>() + 8 * 32
    };
    number(stated, "checksum").is_ok_and(|stated: i64| {
        stated == sum(|&byte| byte.into()) || stated == sum(|&byte| byte.cast_signed().into())
    })
}

/// Octal, or GNU's base 256, which the top bit marks and which can be negative. Blank is zero.
pub(super) fn number<T: TryFrom<i128>>(bytes: &[u8], field: Field) -> Result<T, Field> {
    let value = match bytes {
        [first @ 0x80..=0xff, rest @ ..] => {
            let top = i128::from((first << 1).cast_signed() >> 1);
            rest.iter().fold(top, |value, &byte| value << 8 | i128::from(byte))
        }
        _ => {
            let digits = until_nul(bytes).trim_ascii();
            digits.iter().try_fold(0, |value, &digit| match digit {
                b'0'..=b'7' => Ok(value << 3 | i128::from(digit - b'0')),
                _ => Err(field),
            })?
        }
    };
    T::try_from(value).map_err(|_| field)
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// A file's size is the number of bytes that the archive stores for it.
pub(super) fn decode(header: &Header, extensions: Extensions) -> Result<Entry, Field> {
    let fields = header.as_old();
    let path = extensions.sparse_path.or(extensions.path);
    let path = path.unwrap_or_else(|| header.path_bytes().into_owned());
    let target = extensions.target.unwrap_or_else(|| until_nul(&fields.linkname).to_vec());
    let kind = match fields.linkflag[0] {
        0 if path.ends_with(b"/") => Kind::Directory,
        0 | b'0' | b'7' | b'S' => {
            Kind::File { size: extensions.size.map_or_else(|| number(&fields.size, "size"), Ok)? }
        }
        b'1' => Kind::HardLink(target),
        b'2' => Kind::Symlink(target),
        b'3' => Kind::CharacterDevice(device(header)?),
        b'4' => Kind::BlockDevice(device(header)?),
        b'5' => Kind::Directory,
        b'6' => Kind::Fifo,
        other => Kind::Unsupported(other),
    };
    let whole_seconds =
        || number(&fields.mtime, "time").map(|seconds| Timestamp { seconds, nanoseconds: 0 });
    let attributes = Attributes {
        permissions: number(&fields.mode, "mode")?,
        uid: extensions.uid.map_or_else(|| number(&fields.uid, "owner"), Ok)?,
        gid: extensions.gid.map_or_else(|| number(&fields.gid, "group"), Ok)?,
        mtime: extensions.mtime.map_or_else(whole_seconds, Ok)?,
        xattrs: extensions.xattrs,
    };
    Ok(Entry { path, kind, attributes, role: extensions.role })
}

fn device(header: &Header) -> Result<Device, Field> {
    const FIELD: Field = "device number";
    let ustar = header.as_ustar().map(|header| (&header.dev_major, &header.dev_minor));
    let gnu = header.as_gnu().map(|header| (&header.dev_major, &header.dev_minor));
    let (major, minor) = ustar.or(gnu).ok_or(FIELD)?;
    Ok(Device { major: number(major, FIELD)?, minor: number(minor, FIELD)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_octal_or_signed_base_256() {
        assert_eq!(number(b" 0644 \0\0", ""), Ok(0o644));
        assert_eq!(number(&[0; 8], ""), Ok(0));
        assert_eq!(number(&[0x80, 0, 0, 1, 0, 0, 0, 0], ""), Ok(1_u64 << 32));
        assert_eq!(number(&[0xff; 12], ""), Ok(-1));
        assert_eq!(number::<u64>(&[0xff; 12], "size"), Err("size"));
        assert_eq!(number::<u64>(b"0000009\0", "size"), Err("size"));
    }
}
