//! Making an entry's header. What does not fit its field goes in a PAX record.

use alloc::format;
use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_vfs::{Device, Status, Timestamp};

use super::output::Output;
use crate::error::Result;
use crate::format::*;

pub struct Header {
    block: Block,
    records: Vec<u8>,
}

impl Header {
    pub fn new(flag: u8) -> Self {
        let mut header = Self { block: [0; BLOCK], records: Vec::new() };
        header.block[field::FLAG] = flag;
        header.block[field::MAGIC].copy_from_slice(USTAR);
        for field in [field::MODE, field::UID, field::GID, field::SIZE, field::MTIME] {
            header.octal(field, 0);
        }
        header
    }

    pub fn path(&mut self, path: &[u8]) -> Result<()> {
        self.text(field::NAME, b"path", path)
    }

    pub fn target(&mut self, target: &[u8]) -> Result<()> {
        self.text(field::TARGET, b"linkpath", target)
    }

    pub fn size(&mut self, size: u64) -> Result<()> {
        self.number(field::SIZE, b"size", size)
    }

    pub fn device(&mut self, device: Device) {
        self.octal(field::MAJOR, device.major.into());
        self.octal(field::MINOR, device.minor.into());
    }

    pub fn attributes(&mut self, status: &Status) -> Result<()> {
        self.octal(field::MODE, u64::from(status.mode & 0o7777));
        self.number(field::UID, b"uid", status.uid.into())?;
        self.number(field::GID, b"gid", status.gid.into())?;
        let Timestamp { seconds, nanoseconds } = status.modified;
        if self.octal(field::MTIME, seconds as u64) && nanoseconds == 0 {
            return Ok(());
        }
        const SECOND: u64 = 1_000_000_000;
        let time = i128::from(seconds) * i128::from(SECOND) + i128::from(nanoseconds);
        let (sign, size) = (if time < 0 { "-" } else { "" }, time.unsigned_abs() as u64);
        self.record(b"mtime", format!("{sign}{}.{:09}", size / SECOND, size % SECOND).as_bytes())
    }

    /// The name is escaped as GNU tar does it.
    pub fn xattr(&mut self, name: &[u8], value: &[u8]) -> Result<()> {
        let mut key = XATTR_PREFIX.to_vec();
        for &byte in name {
            match byte {
                b'=' => key.extend(b"%3D"),
                b'%' => key.extend(b"%25"),
                _ => key.push(byte),
            }
        }
        self.record(&key, value)
    }

    /// `LENGTH KEY=VALUE\n`, where the length counts its own digits.
    pub fn record(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let rest = key.len() + value.len() + 3;
        let with_digits_of = |number: usize| rest + number.ilog10() as usize + 1;
        let length = with_digits_of(with_digits_of(rest));
        if self.records.len() + length > MAX_EXTENSION {
            return Err(TOO_MUCH_METADATA);
        }
        self.records.try_reserve(length)?;
        for part in [format!("{length} ").as_bytes(), key, b"=", value, b"\n"] {
            self.records.extend_from_slice(part);
        }
        Ok(())
    }

    pub fn write(self, output: &mut Output) -> Result<()> {
        if !self.records.is_empty() {
            let mut extension = Self::new(flag::PAX);
            extension.path(b"PaxHeaders/entry")?;
            extension.size(self.records.len() as u64)?;
            output.put(&extension.sealed())?;
            output.put(&self.records)?;
            output.end_block()?;
        }
        Ok(output.put(&self.sealed())?)
    }

    fn sealed(mut self) -> Block {
        self.octal(field::CHECKSUM, checksum(&self.block));
        self.block
    }

    fn text(&mut self, field: Range<usize>, key: &[u8], text: &[u8]) -> Result<()> {
        let length = text.len().min(field.len());
        self.block[field][..length].copy_from_slice(&text[..length]);
        if length < text.len() { self.record(key, text) } else { Ok(()) }
    }

    fn number(&mut self, field: Range<usize>, key: &[u8], value: u64) -> Result<()> {
        if self.octal(field, value) {
            Ok(())
        } else {
            self.record(key, format!("{value}").as_bytes())
        }
    }

    /// Says whether it fits.
    fn octal(&mut self, field: Range<usize>, value: u64) -> bool {
        let digits = &mut self.block[field.start..field.end - 1];
        let fits = value >> (3 * digits.len()) == 0;
        for (place, digit) in digits.iter_mut().rev().enumerate().filter(|_| fits) {
            *digit = b'0' + (value >> (3 * place) & 7) as u8;
        }
        fits
    }
}
