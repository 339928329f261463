//! A file tree that can still change.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::BuildError;
use crate::{Device, FileType, MAX_NAME, MAX_XATTR_VALUE, Timestamp};

/// Names a node in the tree that made it. Later nodes compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) usize);

impl NodeId {
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// The low twelve bits of `st_mode`; others are ignored.
    pub permissions: u32,
    pub uid: u32,
    pub gid: u32,
    pub mtime: Timestamp,
    pub xattrs: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Attributes {
    fn check(&self) -> Result<(), BuildError> {
        let fit = self.xattrs.iter().all(|(name, value)| {
            (1..=MAX_NAME).contains(&name.len())
                && !name.contains(&0)
                && value.len() <= MAX_XATTR_VALUE
        });
        if fit { Ok(()) } else { Err(BuildError::BadXattr) }
    }
}

/// These permissions, owned by root and dated at the epoch.
impl From<u32> for Attributes {
    fn from(permissions: u32) -> Self {
        Self { permissions, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Directory,
    /// `source` is the caller's own note of where the contents are. It comes back in an
    /// [`Extent`](super::Extent).
    File {
        source: u64,
        size: u64,
    },
    Symlink(Vec<u8>),
    CharacterDevice(Device),
    BlockDevice(Device),
    Fifo,
    Socket,
}

impl Body {
    pub fn file_type(&self) -> FileType {
        match self {
            Self::Directory => FileType::Directory,
            Self::File { .. } => FileType::Regular,
            Self::Symlink(_) => FileType::Symlink,
            Self::CharacterDevice(_) => FileType::CharacterDevice,
            Self::BlockDevice(_) => FileType::BlockDevice,
            Self::Fifo => FileType::Fifo,
            Self::Socket => FileType::Socket,
        }
    }
}

pub(super) struct Node {
    pub attributes: Attributes,
    pub body: Body,
    pub children: BTreeMap<Vec<u8>, NodeId>,
}

/// A directory gets its one name when it is made, so there are no cycles. Nodes that lose their
/// last name stay in the tree, and are left out of the image.
pub struct Tree {
    pub(super) nodes: Vec<Node>,
}

impl Default for Tree {
    fn default() -> Self {
        let children = BTreeMap::new();
        let root = Node { attributes: 0o755.into(), body: Body::Directory, children };
        Self { nodes: alloc::vec![root] }
    }
}

impl Tree {
    /// Makes a node, in place of whatever had that name.
    pub fn create(
        &mut self,
        parent: NodeId,
        name: &[u8],
        attributes: Attributes,
        body: Body,
    ) -> Result<NodeId, BuildError> {
        attributes.check()?;
        let node = NodeId(self.nodes.len());
        self.insert(parent, name, node)?;
        self.nodes.push(Node { attributes, body, children: BTreeMap::new() });
        Ok(node)
    }

    /// Gives `node` one more name, in place of whatever had that name.
    pub fn link(&mut self, parent: NodeId, name: &[u8], node: NodeId) -> Result<(), BuildError> {
        if self.is_directory(node) {
            return Err(BuildError::DirectoryLinkedTwice);
        }
        self.insert(parent, name, node)
    }

    pub fn unlink(&mut self, parent: NodeId, name: &[u8]) {
        self.nodes[parent.0].children.remove(name);
    }

    pub fn set_attributes(&mut self, node: NodeId, new: Attributes) -> Result<(), BuildError> {
        new.check()?;
        self.nodes[node.0].attributes = new;
        Ok(())
    }

    pub fn child(&self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        self.nodes[parent.0].children.get(name).copied()
    }

    /// In the byte order of their names.
    pub fn children(&self, parent: NodeId) -> impl Iterator<Item = (&[u8], NodeId)> {
        self.nodes[parent.0].children.iter().map(|(name, &node)| (name.as_slice(), node))
    }

    pub fn body(&self, node: NodeId) -> &Body {
        &self.nodes[node.0].body
    }

    pub fn is_directory(&self, node: NodeId) -> bool {
        *self.body(node) == Body::Directory
    }

    fn insert(&mut self, parent: NodeId, name: &[u8], node: NodeId) -> Result<(), BuildError> {
        let reserved = matches!(name, b"" | b"." | b"..");
        if reserved || name.len() > MAX_NAME || name.contains(&b'/') || name.contains(&0) {
            return Err(BuildError::BadName);
        }
        if !self.is_directory(parent) {
            return Err(BuildError::NotADirectory);
        }
        self.nodes[parent.0].children.insert(name.to_vec(), node);
        Ok(())
    }
}
