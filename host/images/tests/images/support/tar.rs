//! Writes tars byte by byte, so that they can hold what a careful writer refuses.

use std::io::Write;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::Header;

#[derive(Clone, Default)]
pub struct Tar(pub Vec<u8>);

impl Tar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        self.entry(b'0', path, contents.as_ref(), |_| {})
    }

    pub fn folder(self, path: &str, mode: u32) -> Self {
        self.entry(b'5', path, b"", |header| header.set_mode(mode))
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.link(b'2', path, target)
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.link(b'1', path, target)
    }

    /// A PAX header for the next entry.
    pub fn pax(self, records: &[(&str, &[u8])]) -> Self {
        let mut data = Vec::new();
        for (key, value) in records {
            let rest = key.len() + value.len() + 3;
            let length =
                (rest..).find(|length| length.to_string().len() + rest == *length).unwrap();
            data.extend([format!("{length} {key}=").as_bytes(), value, b"\n"].concat());
        }
        self.entry(b'x', "pax", &data, |_| {})
    }

    pub fn entry(self, flag: u8, path: &str, data: &[u8], edit: impl FnOnce(&mut Header)) -> Self {
        self.long_name(b'L', path).raw(flag, path, data, edit)
    }

    fn raw(mut self, flag: u8, path: &str, data: &[u8], edit: impl FnOnce(&mut Header)) -> Self {
        let mut header = Header::new_gnu();
        fill(&mut header.as_old_mut().name, path);
        header.as_old_mut().linkflag = [flag];
        header.set_mode(0o644);
        header.set_size(data.len() as u64);
        edit(&mut header);
        header.set_cksum();
        self.0.extend_from_slice(header.as_bytes());
        self.0.extend_from_slice(data);
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn finish(&self) -> Vec<u8> {
        [&self.0[..], &[0; 1024]].concat()
    }

    fn link(self, flag: u8, path: &str, target: &str) -> Self {
        let set_target = |header: &mut Header| fill(&mut header.as_old_mut().linkname, target);
        self.long_name(b'K', target).entry(flag, path, b"", set_target)
    }

    fn long_name(self, flag: u8, name: &str) -> Self {
        if name.len() <= 100 {
            return self;
        }
        self.raw(flag, "././@LongLink", format!("{name}\0").as_bytes(), |_| {})
    }
}

fn fill(field: &mut [u8; 100], text: &str) {
    let length = text.len().min(100);
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Fastest)
}
