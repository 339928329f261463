//! What an archive says of one file.

use alloc::vec::Vec;
use core::ops::Range;
use core::str::FromStr;

use bulkhead_base::Errno;
use bulkhead_image::layer::unescape;
use bulkhead_vfs::{Device, Timestamp};

use crate::error::{Fault, Result};
use crate::format::*;

pub const BAD_HEADER: Fault = Fault::bad_archive("the archive is corrupt, or is not a plain tar");
pub const OLD_SPARSE: Fault =
    Fault(Errno::EOPNOTSUPP, Some("sparse files must be in PAX format 1.0: use tar --posix"));

#[derive(Default)]
pub struct Entry {
    pub flag: u8,
    pub path: Vec<u8>,
    pub target: Vec<u8>,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub modified: Timestamp,
    pub device: Device,
    pub xattrs: Vec<(Vec<u8>, Vec<u8>)>,
    /// The bytes that follow the header.
    pub stored: u64,
    /// With its holes. Only a sparse file has one.
    pub sparse_size: Option<u64>,
    pub role: Option<Role>,
    pub image_offset: Option<u64>,
}

impl Entry {
    pub fn from_header(header: &Block) -> Result<Self> {
        if number::<u64>(header, field::CHECKSUM)? != checksum(header) {
            return Err(BAD_HEADER);
        }
        let mut path = until_nul(&header[field::NAME]).to_vec();
        let prefix = until_nul(&header[field::PREFIX]);
        if header[field::MAGIC] == *USTAR && !prefix.is_empty() {
            path = [prefix, b"/", &path].concat();
        }
        let flag = match header[field::FLAG] {
            0 if path.ends_with(b"/") => flag::DIRECTORY,
            0 | b'7' => flag::REGULAR,
            b'S' => return Err(OLD_SPARSE),
            other => other,
        };
        Ok(Self {
            flag,
            path,
            target: until_nul(&header[field::TARGET]).to_vec(),
            mode: number(header, field::MODE)?,
            uid: number(header, field::UID)?,
            gid: number(header, field::GID)?,
            modified: Timestamp { seconds: number(header, field::MTIME)?, nanoseconds: 0 },
            device: Device {
                major: number(header, field::MAJOR)?,
                minor: number(header, field::MINOR)?,
            },
            stored: number(header, field::SIZE)?,
            ..Self::default()
        })
    }

    /// Each is `LENGTH KEY=VALUE\n`, and a value may hold any byte.
    pub fn add_records(&mut self, mut records: &[u8]) -> Result<()> {
        while !records.is_empty() {
            let (length, _) = split_at_byte(records, b' ').ok_or(BAD_HEADER)?;
            let (record, rest) = records.split_at_checked(decimal(length)?).ok_or(BAD_HEADER)?;
            let pair = record.get(length.len() + 1..).and_then(|pair| pair.strip_suffix(b"\n"));
            let (key, value) = pair.and_then(|pair| split_at_byte(pair, b'=')).ok_or(BAD_HEADER)?;
            self.set(key, value)?;
            records = rest;
        }
        Ok(())
    }

    fn set(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if let Some(name) = key.strip_prefix(XATTR_PREFIX) {
            let mut plain = Vec::new();
            unescape(name).try_for_each(|byte| push(&mut plain, byte))?;
            return Ok(push(&mut self.xattrs, (plain, copy(value)?))?);
        }
        match key {
            // An empty value leaves the header's own field in force.
            _ if value.is_empty() => {}
            // A sparse file's `path` is only for readers that do not know the format.
            b"path" if self.sparse_size.is_some() => {}
            b"path" | b"GNU.sparse.name" => self.path = copy(value)?,
            b"linkpath" => self.target = copy(value)?,
            b"size" => self.stored = decimal(value)?,
            b"uid" => self.uid = decimal(value)?,
            b"gid" => self.gid = decimal(value)?,
            b"mtime" => self.modified = time(value)?,
            b"GNU.sparse.realsize" => self.sparse_size = Some(decimal(value)?),
            b"GNU.sparse.size" => return Err(OLD_SPARSE),
            b"comment" => match value.strip_prefix(IMAGE_OFFSET_COMMENT.as_bytes()) {
                Some(offset) => self.image_offset = Some(decimal(offset)?),
                None => self.role = Role::from_comment(value),
            },
            _ => {}
        }
        Ok(())
    }
}

pub fn copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    append(&mut copy, bytes)?;
    Ok(copy)
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    split_at_byte(bytes, 0).map_or(bytes, |(before, _)| before)
}

pub fn decimal<T: FromStr>(digits: &[u8]) -> Result<T> {
    str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or(BAD_HEADER)
}

fn split_at_byte(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let position = bytes.iter().position(|&byte| byte == separator)?;
    Some((&bytes[..position], &bytes[position + 1..]))
}

/// Octal, or GNU's base 256, which the top bit marks and which can be negative. Blank is zero.
fn number<T: TryFrom<i128>>(header: &Block, field: Range<usize>) -> Result<T> {
    let value = match &header[field] {
        [first @ 0x80..=0xff, rest @ ..] => {
            let top = i128::from((first << 1).cast_signed() >> 1);
            rest.iter().fold(top, |value, &byte| value << 8 | i128::from(byte))
        }
        text => until_nul(text).trim_ascii().iter().try_fold(0, |value, &digit| match digit {
            b'0'..=b'7' => Ok(value << 3 | i128::from(digit - b'0')),
            _ => Err(BAD_HEADER),
        })?,
    };
    T::try_from(value).map_err(|_| BAD_HEADER)
}

fn time(text: &[u8]) -> Result<Timestamp> {
    let (whole, fraction) = split_at_byte(text, b'.').unwrap_or((text, b""));
    let digits: [u8; 9] = core::array::from_fn(|place| *fraction.get(place).unwrap_or(&b'0'));
    let (seconds, nanoseconds): (i64, u32) = (decimal(whole)?, decimal(&digits)?);
    Ok(if whole.starts_with(b"-") && nanoseconds > 0 {
        Timestamp { seconds: seconds.saturating_sub(1), nanoseconds: 1_000_000_000 - nanoseconds }
    } else {
        Timestamp { seconds, nanoseconds }
    })
}
