//! Writing a tar's entries. What does not fit its field goes in a PAX record.

use std::io::{self, Write};
use std::ops::Range;

use bulkhead_abi::fuse::Attributes;
use tar::{EntryType, Header};

const BLOCK: u64 = 512;
const SECOND: i128 = 1_000_000_000;

pub struct Entry {
    header: Header,
    records: Vec<u8>,
}

impl Entry {
    pub fn new(kind: EntryType, attributes: &Attributes) -> io::Result<Self> {
        let &Attributes { mode, uid, gid, device, seconds, nanoseconds, .. } = attributes;
        let mut entry = Self { header: Header::new_ustar(), records: Vec::new() };
        entry.header.set_entry_type(kind);
        entry.header.set_mode(mode & 0o7777);
        entry.header.set_uid(uid.into());
        entry.header.set_gid(gid.into());
        entry.header.set_device_major(device >> 8 & 0xfff)?;
        entry.header.set_device_minor(device & 0xff | device >> 12 & 0xfff00)?;
        entry.header.set_mtime(seconds[1].max(0) as u64);
        if seconds[1] < 0 || nanoseconds[1] != 0 {
            let time = i128::from(seconds[1]) * SECOND + i128::from(nanoseconds[1]);
            let sign = if time < 0 { "-" } else { "" };
            let text = format!("{sign}{}.{:09}", time.abs() / SECOND, time.abs() % SECOND);
            entry.add_record(b"mtime", text.as_bytes());
        }
        Ok(entry)
    }

    pub fn set_path(&mut self, path: &[u8]) {
        self.header.as_old_mut().name = self.text(b"path", path);
    }

    pub fn set_target(&mut self, target: &[u8]) {
        self.header.as_old_mut().linkname = self.text(b"linkpath", target);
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

    /// The caller then writes `size` bytes, and [`pad`]s them.
    pub fn begin(mut self, size: u64, out: &mut impl Write) -> io::Result<()> {
        if !self.records.is_empty() {
            let length = self.records.len() as u64;
            let mut extension = Self::new(EntryType::XHeader, &Attributes::default())?;
            extension.set_path(b"PaxHeaders/entry");
            extension.begin(length, out)?;
            out.write_all(&self.records)?;
            pad(length, out)?;
        }
        self.header.set_size(size);
        self.header.set_cksum();
        out.write_all(self.header.as_bytes())
    }

    /// `LENGTH KEY=VALUE\n`, where the length counts its own digits.
    fn add_record(&mut self, key: &[u8], value: &[u8]) {
        let with_digits_of = |number: usize| key.len() + value.len() + 3 + number.to_string().len();
        let length = with_digits_of(with_digits_of(with_digits_of(0)));
        self.records.extend([format!("{length} ").as_bytes(), key, b"=", value, b"\n"].concat());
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
