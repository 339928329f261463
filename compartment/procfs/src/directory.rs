//! What the directories have in common.

use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, Entry, FileType, Synthetic};

pub type Listing = Vec<(Vec<u8>, FileType)>;

/// An entry of a directory about a `T`.
pub enum Item<T> {
    File(fn(&T, &Caller) -> Result<Vec<u8>>),
    Link(fn(&T, &Caller) -> Result<Entry>),
    Directory(fn(&T) -> Arc<dyn Synthetic>),
}

pub type Items<T> = &'static [(&'static str, Item<T>)];

pub fn find<T: Clone + Send + Sync>(
    items: Items<T>,
    subject: &T,
    caller: &Caller,
    name: &[u8],
) -> Result<Entry> {
    match items.iter().find(|item| item.0.as_bytes() == name).ok_or(Errno::ENOENT)?.1 {
        Item::File(generate) => {
            let subject = subject.clone();
            Ok(Entry::text(move |caller| generate(&subject, caller)))
        }
        Item::Link(follow) => follow(subject, caller),
        Item::Directory(open) => Ok(Entry::Directory(open(subject))),
    }
}

pub fn list<T>(items: Items<T>) -> Listing {
    let file_type = |item: &Item<T>| match item {
        Item::File(_) => FileType::Regular,
        Item::Link(_) => FileType::Symlink,
        Item::Directory(_) => FileType::Directory,
    };
    items.iter().map(|(name, item)| (name.as_bytes().to_vec(), file_type(item))).collect()
}

pub fn numbered(numbers: impl Iterator<Item = u32>, file_type: FileType) -> Listing {
    numbers.map(|number| (number.to_string().into_bytes(), file_type)).collect()
}

/// Each number has one spelling.
pub fn parse_number(name: &[u8]) -> Result<u32> {
    let is_plain = matches!(name, [b'0'] | [b'1'..=b'9', ..]);
    str::from_utf8(name)
        .ok()
        .filter(|_| is_plain)
        .and_then(|text| text.parse().ok())
        .ok_or(Errno::ENOENT)
}

/// A directory whose entries are always the same.
pub struct Fixed(pub Items<()>);

impl Synthetic for Fixed {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        find(self.0, &(), caller, name)
    }

    fn list(&self, _: &Caller) -> Listing {
        list(self.0)
    }
}
