//! Writing a tar's entries. What does not fit its field goes in a PAX record.
//!
//! The `tar` crate's builder would use GNU's extensions, and clean up a link's target.

use std::io::{self, Write};

use tar::{EntryType, Header};

use crate::archive::BLOCK;

pub(super) struct Entry {
    pub header: Header,
    records: Vec<u8>,
}

impl Entry {
    pub fn new(kind: EntryType, path: &[u8], size: u64) -> Self {
        let mut entry = Self { header: Header::new_ustar(), records: Vec::new() };
        entry.header.set_entry_type(kind);
        entry.header.set_mode(if kind.is_dir() { 0o755 } else { 0o644 });
        entry.header.set_uid(0);
        entry.header.set_gid(0);
        entry.header.as_old_mut().name = entry.text(b"path", path);
        entry.set_number(b"size", size, 11, Header::set_size);
        entry
    }

    pub fn set_target(&mut self, target: &[u8]) {
        self.header.as_old_mut().linkname = self.text(b"linkpath", target);
    }

    /// `digits` is how many octal ones the field has.
    pub fn set_number(&mut self, key: &[u8], value: u64, digits: u32, set: fn(&mut Header, u64)) {
        let fits = value >> (3 * digits) == 0;
        set(&mut self.header, if fits { value } else { 0 });
        if !fits {
            self.add_record(key, value.to_string().as_bytes());
        }
    }

    /// `LENGTH KEY=VALUE\n`, where the length counts its own digits.
    pub fn add_record(&mut self, key: &[u8], value: &[u8]) {
        let with_digits_of = |number: usize| key.len() + value.len() + 3 + number.to_string().len();
        let length = with_digits_of(with_digits_of(with_digits_of(0)));
        self.records.extend([format!("{length} ").as_bytes(), key, b"=", value, b"\n"].concat());
    }

    pub fn write(self, data: &[u8], out: &mut impl Write) -> io::Result<()> {
        self.write_header(out)?;
        out.write_all(data)?;
        out.write_all(&[0; BLOCK as usize][..data.len().wrapping_neg() % BLOCK as usize])
    }

    pub fn write_header(mut self, out: &mut impl Write) -> io::Result<()> {
        if !self.records.is_empty() {
            let size = self.records.len() as u64;
            Self::new(EntryType::XHeader, b"PaxHeaders/entry", size).write(&self.records, out)?;
        }
        self.header.set_cksum();
        out.write_all(self.header.as_bytes())
    }

    fn text(&mut self, key: &[u8], text: &[u8]) -> [u8; 100] {
        if text.len() > 100 {
            self.add_record(key, text);
        }
        std::array::from_fn(|index| text.get(index).copied().unwrap_or(0))
    }
}

pub(super) fn end_archive(out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[0; 2 * BLOCK as usize])
}
