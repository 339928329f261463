//! Writing a tar's entries. What does not fit its field goes in a PAX record.
//!
//! The `tar` crate's builder would use GNU's extensions, and clean up a link's target.

#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::ops::Range;

pub use tar::{EntryType, Header};

const BLOCK: u64 = 512;

pub struct Entry {
    pub header: Header,
    records: Vec<u8>,
}

impl Entry {
    /// It belongs to root, and anyone may read it.
    pub fn new(kind: EntryType, path: &[u8], size: u64) -> Self {
        let mut entry = Self::blank(kind);
        entry.header.set_mode(if kind.is_dir() { 0o755 } else { 0o644 });
        entry.set_owner(0, 0);
        entry.set_path(path);
        entry.set_size(size);
        entry
    }

    pub fn blank(kind: EntryType) -> Self {
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        Self { header, records: Vec::new() }
    }

    pub fn set_path(&mut self, path: &[u8]) {
        self.header.as_old_mut().name = self.text(b"path", path);
    }

    pub fn set_target(&mut self, target: &[u8]) {
        self.header.as_old_mut().linkname = self.text(b"linkpath", target);
    }

    pub fn set_size(&mut self, size: u64) {
        self.set_number(b"size", size, 11, Header::set_size);
    }

    pub fn set_owner(&mut self, uid: u32, gid: u32) {
        self.set_number(b"uid", uid.into(), 7, Header::set_uid);
        self.set_number(b"gid", gid.into(), 7, Header::set_gid);
    }

    /// PAX has no record for these, so one that octal cannot hold is in GNU's base 256.
    pub fn set_device(&mut self, major: u32, minor: u32) {
        let field = |number: u32| {
            let octal = format!("{number:07o}\0").into_bytes().try_into();
            octal.unwrap_or((1 << 63 | u64::from(number)).to_be_bytes())
        };
        if let Some(header) = self.header.as_ustar_mut() {
            (header.dev_major, header.dev_minor) = (field(major), field(minor));
        }
    }

    pub fn set_time(&mut self, seconds: i64, nanoseconds: u32) {
        const SECOND: i128 = 1_000_000_000;
        if let (Ok(seconds), 0) = (seconds.try_into(), nanoseconds) {
            return self.set_number(b"mtime", seconds, 11, Header::set_mtime);
        }
        let time = i128::from(seconds) * SECOND + i128::from(nanoseconds);
        let sign = if time < 0 { "-" } else { "" };
        let text = format!("{sign}{}.{:09}", time.abs() / SECOND, time.abs() % SECOND);
        self.add_record(b"mtime", text.as_bytes());
    }

    /// In place of a path, in GNU's sparse format 1.0. Returns the map that the data starts with.
    pub fn set_sparse(&mut self, path: &[u8], size: u64, extents: &[Range<u64>]) -> Vec<u8> {
        self.set_path(b"./GNUSparseFile.0/file");
        self.add_record(b"GNU.sparse.major", b"1");
        self.add_record(b"GNU.sparse.minor", b"0");
        self.add_record(b"GNU.sparse.name", path);
        self.add_record(b"GNU.sparse.realsize", size.to_string().as_bytes());
        let lines = extents.iter().map(|it| format!("{}\n{}\n", it.start, it.end - it.start));
        let mut map =
            format!("{}\n{}{size}\n0\n", extents.len() + 1, lines.collect::<String>()).into_bytes();
        map.resize(map.len().next_multiple_of(BLOCK as usize), 0);
        map
    }

    pub fn add_xattr(&mut self, name: &[u8], value: &[u8]) {
        let name = name.iter().flat_map(|byte| match byte {
            b'=' => b"%3D",
            b'%' => b"%25",
            other => std::slice::from_ref(other),
        });
        self.add_record(&b"SCHILY.xattr.".iter().chain(name).copied().collect::<Vec<_>>(), value);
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
        pad(data.len() as u64, out)
    }

    /// The caller then writes the data, and [`pad`]s it.
    pub fn write_header(self, out: &mut impl Write) -> io::Result<()> {
        self.write_header_with(Self::new(EntryType::XHeader, b"", 0), out)
    }

    /// `carrier` is the entry that holds the records, if there are any.
    pub fn write_header_with(mut self, mut carrier: Self, out: &mut impl Write) -> io::Result<()> {
        if !self.records.is_empty() {
            carrier.set_path(b"PaxHeaders/entry");
            carrier.set_size(self.records.len() as u64);
            carrier.write(&self.records, out)?;
        }
        self.header.set_cksum();
        out.write_all(self.header.as_bytes())
    }

    /// `digits` is how many octal ones the field has.
    fn set_number(&mut self, key: &[u8], value: u64, digits: u32, set: fn(&mut Header, u64)) {
        let fits = value >> (3 * digits) == 0;
        set(&mut self.header, if fits { value } else { 0 });
        if !fits {
            self.add_record(key, value.to_string().as_bytes());
        }
    }

    fn text(&mut self, key: &[u8], text: &[u8]) -> [u8; 100] {
        if text.len() > 100 {
            self.add_record(key, text);
        }
        std::array::from_fn(|index| text.get(index).copied().unwrap_or(0))
    }
}

pub fn pad(size: u64, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[0; BLOCK as usize][..(size.wrapping_neg() % BLOCK) as usize])
}

pub fn end_archive(out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[0; 2 * BLOCK as usize])
}
