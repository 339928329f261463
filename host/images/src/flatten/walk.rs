//! Following a path through the tree, as a process confined to the image would: an absolute link
//! starts at the image's root, and `..` stops there.

use std::borrow::Cow;

use bulkhead_image::build::{Body, NodeId, Tree};

use crate::EntryError;
use crate::limits::{MAX_DEPTH, MAX_SYMLINKS};

pub(super) struct Walk<'a> {
    /// The directories from below the root to the current one.
    pub trail: Vec<(Cow<'a, [u8]>, NodeId)>,
    /// Last to first.
    pending: Vec<Cow<'a, [u8]>>,
    links_followed: usize,
}

impl<'a> Walk<'a> {
    pub fn new(names: &[&'a [u8]]) -> Self {
        let pending = names.iter().rev().map(|&name| name.into()).collect();
        Self { trail: Vec::new(), pending, links_followed: 0 }
    }

    pub fn current(&self) -> NodeId {
        self.trail.last().map_or(NodeId::ROOT, |&(_, node)| node)
    }

    /// Goes on to the end, or gives the first name that does not lead to a directory.
    pub fn advance(&mut self, tree: &Tree) -> Result<Option<Cow<'a, [u8]>>, EntryError> {
        while let Some(name) = self.pending.pop() {
            match &*name {
                b"" | b"." => {}
                b".." => drop(self.trail.pop()),
                _ => match tree.child(self.current(), &name).map(|node| (node, tree.body(node))) {
                    Some((node, Body::Directory)) => self.enter(name, node)?,
                    Some((_, Body::Symlink(target))) => self.follow(target)?,
                    _ => return Ok(Some(name)),
                },
            }
        }
        Ok(None)
    }

    pub fn enter(&mut self, name: Cow<'a, [u8]>, directory: NodeId) -> Result<(), EntryError> {
        if self.trail.len() == MAX_DEPTH {
            return Err(EntryError::TooDeep);
        }
        self.trail.push((name, directory));
        Ok(())
    }

    fn follow(&mut self, target: &[u8]) -> Result<(), EntryError> {
        self.links_followed += 1;
        if self.links_followed > MAX_SYMLINKS {
            return Err(EntryError::SymlinkLoop);
        }
        if target.starts_with(b"/") {
            self.trail.clear();
        }
        self.pending.extend(target.rsplit(|&byte| byte == b'/').map(|name| name.to_vec().into()));
        Ok(())
    }
}

pub(super) fn find_directory(tree: &Tree, names: &[&[u8]]) -> Result<Option<NodeId>, EntryError> {
    let mut walk = Walk::new(names);
    Ok(walk.advance(tree)?.is_none().then(|| walk.current()))
}
