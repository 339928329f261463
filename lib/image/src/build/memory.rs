//! Small images, described by paths and built in memory.

use alloc::vec::Vec;

use super::{Attributes, Body, BuildError, NodeId, Tree};

/// Missing parents are made with mode 755, and symbolic links are not followed. The first error is
/// kept for [`Builder::build`].
///
/// ```
/// use bulkhead_image::{Image, build::Builder};
///
/// let bytes = Builder::new().file("/etc/motd", 0o644, "hello").symlink("/e", "etc").build()?;
/// let image = Image::open(&bytes)?;
/// assert_eq!(image.root().entry(1).map(|entry| entry.name), Some(&b"etc"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Builder {
    tree: Tree,
    contents: Vec<u8>,
    error: Option<BuildError>,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    /// A directory that exists, the root too, keeps its entries and takes the new attributes.
    pub fn directory(self, path: impl AsRef<[u8]>, attributes: impl Into<Attributes>) -> Self {
        self.edit(|tree| match find(tree, path.as_ref()) {
            Some(node) if tree.is_directory(node) => tree.set_attributes(node, attributes.into()),
            _ => create(tree, path.as_ref(), attributes.into(), Body::Directory),
        })
    }

    pub fn file(
        mut self,
        path: impl AsRef<[u8]>,
        attributes: impl Into<Attributes>,
        contents: impl AsRef<[u8]>,
    ) -> Self {
        let contents = contents.as_ref();
        let body = Body::File { source: self.contents.len() as u64, size: contents.len() as u64 };
        self.contents.extend(contents);
        self.node(path, attributes, body)
    }

    pub fn symlink(self, path: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Self {
        self.node(path, 0o777, Body::Symlink(target.as_ref().to_vec()))
    }

    pub fn hard_link(self, path: impl AsRef<[u8]>, existing: impl AsRef<[u8]>) -> Self {
        self.edit(|tree| {
            let node = find(tree, existing.as_ref()).ok_or(BuildError::NoSuchTarget)?;
            let (parent, name) = make_parents(tree, path.as_ref())?;
            tree.link(parent, name, node)
        })
    }

    /// Any node but a regular file, whose contents only [`Builder::file`] can supply.
    pub fn node(self, path: impl AsRef<[u8]>, attrs: impl Into<Attributes>, body: Body) -> Self {
        self.edit(|tree| create(tree, path.as_ref(), attrs.into(), body))
    }

    pub fn build(self) -> Result<Vec<u8>, BuildError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let layout = self.tree.layout()?;
        let mut image = layout.metadata;
        for extent in layout.extents {
            image.resize(extent.offset as usize, 0);
            image.extend(&self.contents[extent.source as usize..][..extent.size as usize]);
        }
        image.resize(layout.size as usize, 0);
        Ok(image)
    }

    fn edit(mut self, change: impl FnOnce(&mut Tree) -> Result<(), BuildError>) -> Self {
        self.error = self.error.or(change(&mut self.tree).err());
        self
    }
}

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

fn find(tree: &Tree, path: &[u8]) -> Option<NodeId> {
    components(path).try_fold(NodeId::ROOT, |node, name| tree.child(node, name))
}

fn create(tree: &mut Tree, path: &[u8], attrs: Attributes, body: Body) -> Result<(), BuildError> {
    let (parent, name) = make_parents(tree, path)?;
    tree.create(parent, name, attrs, body).map(drop)
}

fn make_parents<'p>(tree: &mut Tree, path: &'p [u8]) -> Result<(NodeId, &'p [u8]), BuildError> {
    let mut names = components(path);
    let last = names.next_back().ok_or(BuildError::BadName)?;
    let parent = names.try_fold(NodeId::ROOT, |parent, name| match tree.child(parent, name) {
        Some(child) => Ok(child),
        None => tree.create(parent, name, 0o755.into(), Body::Directory),
    })?;
    Ok((parent, last))
}
