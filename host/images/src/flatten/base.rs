//! Starting from a stored image. Its files' contents stay where they are until the end.

use std::collections::HashMap;

use bulkhead_image::build::{Attributes, Body, NodeId};
use bulkhead_image::{FileType, Inode};

use super::{Flattener, IN_BASE};
use crate::{Error, StoredImage};

impl<'a> Flattener<'a> {
    /// Comes before any layer.
    pub fn add_base(&mut self, base: &'a StoredImage) -> Result<(), Error> {
        self.base = Some(&base.file);
        let (mut folders, mut linked) = (vec![NodeId::ROOT], HashMap::new());
        base.walk(|path, inode| {
            let (attributes, damaged) = (attributes(inode), |error| base.damaged(error));
            self.usage.add_xattrs(&attributes);
            let Some(name) = path.last() else {
                return self.tree.set_attributes(NodeId::ROOT, attributes).map_err(damaged);
            };
            self.usage.add_entry(name.len() + inode.symlink_target().map_or(0, <[u8]>::len));
            folders.truncate(path.len());
            let parent = folders[path.len() - 1];
            if let Some(&node) = linked.get(&inode.number()) {
                return self.tree.link(parent, name, node).map_err(damaged);
            }
            let body = body(inode).ok_or_else(|| base.damaged("a file in it is corrupt"))?;
            self.usage.contents += inode.data().map_or(0, |data| data.len() as u64);
            let node = self.tree.create(parent, name, attributes, body).map_err(damaged)?;
            if inode.file_type() == FileType::Directory {
                folders.push(node);
            } else if inode.nlink() > 1 {
                linked.insert(inode.number(), node);
            }
            Ok(())
        })
    }
}

fn attributes(inode: Inode) -> Attributes {
    Attributes {
        permissions: inode.mode() & 0o7777,
        uid: inode.uid(),
        gid: inode.gid(),
        mtime: inode.mtime(),
        xattrs: inode.xattrs().map(|xattr| (xattr.name.to_vec(), xattr.value.to_vec())).collect(),
    }
}

fn body(inode: Inode) -> Option<Body> {
    Some(match inode.file_type() {
        FileType::Directory => Body::Directory,
        FileType::Regular => {
            Body::File { source: IN_BASE | inode.data_offset()?, size: inode.size() }
        }
        FileType::Symlink => Body::Symlink(inode.symlink_target()?.to_vec()),
        FileType::CharacterDevice => Body::CharacterDevice(inode.rdev()),
        FileType::BlockDevice => Body::BlockDevice(inode.rdev()),
        FileType::Fifo => Body::Fifo,
        FileType::Socket => Body::Socket,
    })
}
