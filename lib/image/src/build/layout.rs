//! Turning a tree into the bytes of the format.
//!
//! Inodes are numbered and laid out breadth first. So siblings are neighbours, and the directories
//! near the root, through which every path leads, share the first few pages.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::{Body, BuildError, NodeId, Tree};
use crate::format::{DirectoryHeader, EntryRecord, Header, InodeRecord, MAGIC, XattrRecord};
use crate::{InodeNumber, PAGE_SIZE, VERSION, name};

/// An image is `size` bytes: `metadata` first, each extent at its offset, and zeros elsewhere.
pub struct Layout {
    pub metadata: Vec<u8>,
    /// In rising order of offset.
    pub extents: Vec<Extent>,
    pub size: u64,
}

/// The contents of one file that is not empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// As given in [`Body::File`].
    pub source: u64,
    pub offset: u64,
    pub size: u64,
}

/// What a walk from the root learns about a node. The number is zero if the walk never got there.
#[derive(Clone, Copy, Default)]
struct Reached {
    number: u32,
    parent: u32,
    nlink: u32,
}

impl Tree {
    /// Equal trees give equal images, in whatever order they were made.
    pub fn layout(&self) -> Result<Layout, BuildError> {
        let (order, reached) = self.walk()?;
        let table_end = size_of::<Header>() + order.len() * size_of::<InodeRecord>();
        let mut metadata = vec![0; table_end];
        let mut records = Vec::with_capacity(order.len());
        for &node in &order {
            records.push(self.encode_inode(node, &reached, &mut metadata)?);
        }

        let mut size = page_end(0, metadata.len() as u64)?;
        let mut extents = Vec::new();
        for (&node, record) in order.iter().zip(&mut records) {
            if let Body::File { source, size: length @ 1.. } = *self.body(node) {
                record.location = size.into();
                extents.push(Extent { source, offset: size, size: length });
                size = page_end(size, length)?;
            }
        }

        let header = Header {
            magic: MAGIC,
            version: VERSION.into(),
            inode_count: narrow(order.len())?,
            metadata_size: (metadata.len() as u64).into(),
            size: size.into(),
        };
        metadata[..size_of::<Header>()].copy_from_slice(header.as_bytes());
        metadata[size_of::<Header>()..table_end].copy_from_slice(records.as_bytes());
        Ok(Layout { metadata, extents, size })
    }

    fn walk(&self) -> Result<(Vec<NodeId>, Vec<Reached>), BuildError> {
        let root = InodeNumber::ROOT.0;
        let mut reached = vec![Reached::default(); self.nodes.len()];
        reached[NodeId::ROOT.0] = Reached { number: root, parent: root, nlink: 2 };
        let mut order = vec![NodeId::ROOT];
        let mut visited = 0;
        while let Some(&parent) = order.get(visited) {
            visited += 1;
            for (_, child) in self.children(parent) {
                if reached[child.0].number == 0 {
                    order.push(child);
                    reached[child.0].number = narrow(order.len())?.get();
                    reached[child.0].parent = reached[parent.0].number;
                }
                reached[child.0].nlink += 1;
                if self.is_directory(child) {
                    // Its `.` and its `..`.
                    reached[child.0].nlink += 1;
                    reached[parent.0].nlink += 1;
                }
            }
        }
        Ok((order, reached))
    }

    /// Appends whatever the record points to, but for file contents.
    fn encode_inode(
        &self,
        node: NodeId,
        reached: &[Reached],
        metadata: &mut Vec<u8>,
    ) -> Result<InodeRecord, BuildError> {
        let mut append = |bytes: &[u8]| {
            metadata.extend(bytes);
            ((metadata.len() - bytes.len()) as u64, bytes.len() as u64)
        };
        let (location, size) = match self.body(node) {
            Body::Directory => append(&self.encode_directory(node, reached)?),
            Body::Symlink(target) => append(target),
            Body::File { size, .. } => (0, *size),
            Body::CharacterDevice(device) | Body::BlockDevice(device) => {
                (u64::from(device.major) << 32 | u64::from(device.minor), 0)
            }
            Body::Fifo | Body::Socket => (0, 0),
        };
        let attributes = &self.nodes[node.0].attributes;
        let type_bits = self.body(node).file_type().mode_bits();
        Ok(InodeRecord {
            size: size.into(),
            location: location.into(),
            mtime_seconds: attributes.mtime.seconds.into(),
            mtime_nanoseconds: attributes.mtime.nanoseconds.into(),
            mode: (type_bits | attributes.permissions & 0o7777).into(),
            uid: attributes.uid.into(),
            gid: attributes.gid.into(),
            nlink: reached[node.0].nlink.into(),
            xattrs: append_xattrs(&attributes.xattrs, metadata)?,
        })
    }

    fn encode_directory(&self, node: NodeId, reached: &[Reached]) -> Result<Vec<u8>, BuildError> {
        let children: Vec<_> = self.children(node).collect();
        // Half empty, so that most lookups see one entry or none.
        let bucket_count = narrow(2 * children.len() + 1)?;
        let mut buckets = vec![Vec::new(); bucket_count.get() as usize];
        for (index, (name, _)) in children.iter().enumerate() {
            buckets[name::bucket(name::hash(name), bucket_count.get())].push(index);
        }

        let first_record = size_of::<DirectoryHeader>() + (buckets.len() + 1) * size_of::<U32>();
        let mut bounds = vec![narrow(first_record)?];
        let mut records = Vec::<u8>::new();
        let mut by_name = vec![U32::ZERO; children.len()];
        for bucket in buckets {
            for index in bucket {
                let (name, child) = children[index];
                by_name[index] = narrow(first_record + records.len())?;
                let record = EntryRecord {
                    name_hash: name::hash(name).into(),
                    inode: reached[child.0].number.into(),
                    file_type: self.body(child).file_type() as u8,
                    name_length: name.len() as u8,
                };
                records.extend(record.as_bytes().iter().chain(name));
            }
            bounds.push(narrow(first_record + records.len())?);
        }

        let parent = reached[node.0].parent.into();
        let header = DirectoryHeader { parent, entry_count: narrow(children.len())?, bucket_count };
        Ok([header.as_bytes(), bounds.as_bytes(), &records, by_name.as_bytes()].concat())
    }
}

fn append_xattrs(
    xattrs: &BTreeMap<Vec<u8>, Vec<u8>>,
    metadata: &mut Vec<u8>,
) -> Result<U32, BuildError> {
    if xattrs.is_empty() {
        return Ok(U32::ZERO);
    }
    let offset = narrow(metadata.len())?;
    metadata.extend(narrow(xattrs.len())?.as_bytes());
    for (name, value) in xattrs {
        let record =
            XattrRecord { value_length: narrow(value.len())?, name_length: name.len() as u8 };
        metadata.extend(record.as_bytes().iter().chain(name).chain(value));
    }
    Ok(offset)
}

fn narrow(value: usize) -> Result<U32, BuildError> {
    u32::try_from(value).map(U32::new).map_err(|_| BuildError::TooLarge)
}

fn page_end(offset: u64, length: u64) -> Result<u64, BuildError> {
    let end = offset.checked_add(length).and_then(|end| end.checked_next_multiple_of(PAGE_SIZE));
    end.ok_or(BuildError::TooLarge)
}
