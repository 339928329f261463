//! PAX extended headers (POSIX, `pax`), with GNU's and star's keywords.

use std::collections::BTreeMap;
use std::str::FromStr;

use bulkhead_image::Timestamp;
use bulkhead_image::layer::{Role, XATTR_PREFIX, unescape};

/// What the headers before an entry say in place of its own fields.
#[derive(Default)]
pub(super) struct Extensions {
    pub path: Option<Vec<u8>>,
    pub target: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mtime: Option<Timestamp>,
    pub xattrs: BTreeMap<Vec<u8>, Vec<u8>>,
    pub role: Option<Role>,
    pub sparse_path: Option<Vec<u8>>,
    pub sparse: PaxSparse,
}

#[derive(Default)]
pub(super) struct PaxSparse {
    /// With its holes. Only a sparse file has one.
    pub size: Option<u64>,
    /// Versions 0.0 and 0.1: offsets and lengths in turn.
    pub map: Vec<u64>,
    /// Version 1.0: the map comes before the file's data.
    pub map_in_data: bool,
}

impl Extensions {
    /// Each record is `LENGTH KEY=VALUE\n`, and a value may hold any byte.
    pub fn add_records(&mut self, mut records: &[u8]) -> Option<()> {
        while !records.is_empty() {
            let (length, _) = split_at_byte(records, b' ')?;
            let (record, rest) = records.split_at_checked(decimal(length)?)?;
            let pair = record.get(length.len() + 1..)?.strip_suffix(b"\n")?;
            let (key, value) = split_at_byte(pair, b'=')?;
            self.set(key, value)?;
            records = rest;
        }
        Some(())
    }

    fn set(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        if let Some(name) = key.strip_prefix(XATTR_PREFIX) {
            self.xattrs.insert(unescape(name).collect(), value.to_vec());
        }
        match key {
            // An empty value leaves the header's own field in force.
            _ if value.is_empty() => {}
            b"path" => self.path = Some(value.to_vec()),
            b"linkpath" => self.target = Some(value.to_vec()),
            b"size" => self.size = Some(decimal(value)?),
            b"uid" => self.uid = Some(decimal(value)?),
            b"gid" => self.gid = Some(decimal(value)?),
            b"mtime" => self.mtime = Some(time(value)?),
            b"comment" => self.role = Role::from_comment(value).or(self.role),
            b"GNU.sparse.name" => self.sparse_path = Some(value.to_vec()),
            b"GNU.sparse.size" | b"GNU.sparse.realsize" => self.sparse.size = Some(decimal(value)?),
            b"GNU.sparse.major" => self.sparse.map_in_data = decimal::<u32>(value)? > 0,
            b"GNU.sparse.map" | b"GNU.sparse.offset" | b"GNU.sparse.numbytes" => {
                for number in value.split(|&byte| byte == b',') {
                    self.sparse.map.push(decimal(number)?);
                }
            }
            _ => {}
        }
        Some(())
    }
}

pub(super) fn decimal<T: FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn split_at_byte(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let position = bytes.iter().position(|&byte| byte == separator)?;
    Some((&bytes[..position], &bytes[position + 1..]))
}

fn time(text: &[u8]) -> Option<Timestamp> {
    let (whole, fraction) = split_at_byte(text, b'.').unwrap_or((text, b""));
    let seconds: i64 = decimal(whole)?;
    let mut digits = fraction.iter().chain(&[b'0'; 9]).take(9);
    let nanoseconds = digits.try_fold(0, |n, &d| Some(n * 10 + char::from(d).to_digit(10)?))?;
    Some(if whole.starts_with(b"-") && nanoseconds > 0 {
        Timestamp { seconds: seconds.checked_sub(1)?, nanoseconds: 1_000_000_000 - nanoseconds }
    } else {
        Timestamp { seconds, nanoseconds }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_of_times_count_forwards_on_both_sides_of_the_epoch() {
        let parts = |text: &str| time(text.as_bytes()).map(|t| (t.seconds, t.nanoseconds));
        assert_eq!(parts("12"), Some((12, 0)));
        assert_eq!(parts("12.5"), Some((12, 500_000_000)));
        assert_eq!(parts("1.0000000019"), Some((1, 1)));
        assert_eq!(parts("-0.25"), Some((-1, 750_000_000)));
        assert_eq!(parts("1.x"), None);
    }

    #[test]
    fn a_record_whose_length_is_wrong_is_refused() {
        assert_eq!(Extensions::default().add_records(b"9 path=a\n"), Some(()));
        for records in ["8 path=a\n", "99 path=a\n", "0 path=a\n", "x path=a\n", "7 path\n"] {
            assert_eq!(Extensions::default().add_records(records.as_bytes()), None, "{records}");
        }
    }
}
