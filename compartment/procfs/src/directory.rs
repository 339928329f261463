//! What the directories have in common.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, Entry, FileType, Synthetic};

use crate::text::Text;

pub type Listing = Vec<(Vec<u8>, FileType)>;

/// An entry of a directory about a `T`.
pub enum Item<T: 'static> {
    File(Generate<T>),
    /// A file that its owner may write too.
    Setting(Generate<T>, fn(&T, &Caller, &[u8]) -> Result<()>),
    /// A file with operations of its own.
    Special(fn(&T) -> Entry),
    /// A file of one line, which never changes.
    Line(&'static str),
    Constant(u64),
    Number(fn(&T) -> u64),
    Link(fn(&T, &Caller) -> Result<Entry>),
    Directory(fn(&T) -> Arc<dyn Synthetic>),
    /// A directory about the same subject.
    Folder(Items<T>),
}

type Generate<T> = fn(&T, &Caller) -> Result<Vec<u8>>;

pub type Items<T> = &'static [(&'static str, Item<T>)];

pub fn find<T: Clone + Send + Sync>(
    items: Items<T>,
    subject: &T,
    caller: &Caller,
    name: &[u8],
) -> Result<Entry> {
    let item = &items.iter().find(|item| item.0.as_bytes() == name).ok_or(Errno::ENOENT)?.1;
    let own = subject.clone();
    Ok(match *item {
        Item::File(generate) => Entry::text(move |caller| generate(&own, caller)),
        Item::Setting(generate, accept) => {
            let subject = subject.clone();
            Entry::setting(
                Box::new(move |caller| generate(&own, caller)),
                Box::new(move |caller, bytes| accept(&subject, caller, bytes)),
            )
        }
        Item::Special(make) => make(subject),
        Item::Line(line) => Entry::text(move |_| Text::line(&line)),
        Item::Constant(number) => Entry::text(move |_| Text::line(&number)),
        Item::Number(count) => Entry::text(move |_| Text::line(&count(&own))),
        Item::Link(follow) => follow(subject, caller)?,
        Item::Directory(open) => Entry::Directory(open(subject)),
        Item::Folder(items) => Entry::Directory(Arc::new(About(items, own))),
    })
}

pub fn list<T>(items: Items<T>) -> Listing {
    let file_type = |item: &Item<T>| match item {
        Item::Link(_) => FileType::Symlink,
        Item::Directory(_) | Item::Folder(_) => FileType::Directory,
        _ => FileType::Regular,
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

/// The same, with a subject.
pub struct About<T: 'static>(pub Items<T>, pub T);

impl<T: Clone + Send + Sync> Synthetic for About<T> {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        find(self.0, &self.1, caller, name)
    }

    fn list(&self, _: &Caller) -> Listing {
        list(self.0)
    }
}
