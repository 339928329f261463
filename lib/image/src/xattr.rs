//! Extended attributes.

use zerocopy::FromBytes;
use zerocopy::little_endian::U32;

use crate::format::XattrRecord;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Xattr<'a> {
    /// With its namespace, as in `user.comment`.
    pub name: &'a [u8],
    pub value: &'a [u8],
}

#[derive(Clone)]
pub struct Xattrs<'a> {
    remaining: u32,
    records: &'a [u8],
}

impl<'a> Xattrs<'a> {
    pub(crate) fn at(image: &'a [u8], offset: u32) -> Self {
        let list = image.get(offset as usize..).filter(|_| offset != 0).unwrap_or_default();
        match U32::ref_from_prefix(list) {
            Ok((count, records)) => Self { remaining: count.get(), records },
            Err(_) => Self { remaining: 0, records: &[] },
        }
    }
}

impl<'a> Iterator for Xattrs<'a> {
    type Item = Xattr<'a>;

    fn next(&mut self) -> Option<Xattr<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        let (record, rest) = XattrRecord::ref_from_prefix(self.records).ok()?;
        let (name, rest) = rest.split_at_checked(record.name_length.into())?;
        let (value, rest) = rest.split_at_checked(record.value_length.get() as usize)?;
        self.records = rest;
        Some(Xattr { name, value })
    }
}
