//! Applying one layer to those below it (OCI image specification, `layer.md`).

use std::collections::{HashMap, HashSet};
use std::io::Read;

use bulkhead_image::build::{Attributes, Body, BuildError, NodeId, Tree};

use super::walk::{Walk, find_directory};
use super::{Flattener, Usage};
use crate::archive::{Ending, Entry, Kind, OPAQUE, Reading, Role, TarReader, WHITEOUT};
use crate::limits::MAX_PATH;
use crate::{EntryError, Error, Quoted, path};

impl Flattener<'_> {
    pub fn add_layer(
        &mut self,
        tar: impl Read,
        name: &Quoted,
        ending: Ending,
    ) -> Result<(), Error> {
        let mut tar = TarReader::new(tar, ending);
        let mut written = Written::default();
        while let Some(Entry { path, kind, attributes, role }) = tar.next_entry().reading(name)? {
            let refuse = |cause| Error::Entry { path: Quoted::new(&path), cause };
            let change = match kind {
                Kind::File { size } => {
                    Change::Create(self.spool_file(&mut tar, size)?.reading(name)?)
                }
                Kind::Directory => Change::Create(Body::Directory),
                Kind::Symlink(target) => Change::Create(Body::Symlink(target)),
                Kind::CharacterDevice(device) => Change::Create(Body::CharacterDevice(device)),
                Kind::BlockDevice(device) => Change::Create(Body::BlockDevice(device)),
                Kind::Fifo => Change::Create(Body::Fifo),
                Kind::HardLink(target) => Change::Link(target),
                Kind::Unsupported(flag) => Err(refuse(EntryError::UnsupportedType(flag.into())))?,
            };
            let (tree, usage) = (&mut self.tree, &mut self.usage);
            let mut layer = Layer { tree, usage, written: &mut written };
            layer.apply(&path, role, change, attributes).map_err(refuse)?;
            self.usage.check()?;
        }
        Ok(())
    }
}

enum Change {
    Create(Body),
    Link(Vec<u8>),
}

/// What the current layer has done. Its whiteouts spare this, wherever in the layer they come.
#[derive(Default)]
struct Written {
    /// By directory: the names that the layer made, or passed through to make others.
    names: HashMap<NodeId, HashSet<Vec<u8>>>,
    /// Directories with nothing of the lower layers left below them.
    purged: HashSet<NodeId>,
}

impl Written {
    fn has(&self, directory: NodeId, name: &[u8]) -> bool {
        self.names.get(&directory).is_some_and(|names| names.contains(name))
    }

    fn add(&mut self, directory: NodeId, name: &[u8]) {
        if !self.has(directory, name) {
            self.names.entry(directory).or_default().insert(name.to_vec());
        }
    }
}

struct Layer<'a> {
    tree: &'a mut Tree,
    usage: &'a mut Usage,
    written: &'a mut Written,
}

impl Layer<'_> {
    fn apply(
        &mut self,
        path: &[u8],
        role: Option<Role>,
        change: Change,
        attrs: Attributes,
    ) -> Result<(), EntryError> {
        let names = path::clean(path)?;
        self.usage.add_xattrs(&attrs);
        let Some((&name, parents)) = names.split_last() else {
            return match change {
                Change::Create(Body::Directory) => {
                    Ok(self.tree.set_attributes(NodeId::ROOT, attrs)?)
                }
                _ => Err(EntryError::RootNotADirectory),
            };
        };
        self.usage.add_entry(name.len());
        if role.is_none() && parents.iter().any(|parent| parent.starts_with(WHITEOUT)) {
            // AUFS's own records, such as `.wh..wh.plnk/`.
            return Ok(());
        }
        match (name.strip_prefix(WHITEOUT), role) {
            (None, _) | (_, Some(Role::File)) => {}
            (_, None | Some(Role::Opaque)) if name == OPAQUE => {
                return self.make_directory(parents).map(|directory| self.purge(directory));
            }
            (Some(hidden), _) => return self.white_out(parents, hidden),
        }
        let parent = self.make_directory(parents)?;
        match change {
            Change::Create(body) => self.create(parent, name, body, attrs)?,
            Change::Link(target) => self.tree.link(parent, name, self.link_target(&target)?)?,
        }
        self.written.add(parent, name);
        Ok(())
    }

    fn create(
        &mut self,
        parent: NodeId,
        name: &[u8],
        body: Body,
        mut attributes: Attributes,
    ) -> Result<(), EntryError> {
        match (&body, self.tree.child(parent, name)) {
            (Body::Directory, Some(old)) if self.tree.is_directory(old) => {
                return Ok(self.tree.set_attributes(old, attributes)?);
            }
            (Body::Symlink(target), _) => {
                if target.len() > MAX_PATH {
                    return Err(EntryError::PathTooLong);
                }
                if target.is_empty() || target.contains(&0) {
                    return Err(EntryError::BadSymlink);
                }
                self.usage.bytes += target.len();
                attributes.permissions = 0o777;
            }
            _ => {}
        }
        self.tree.create(parent, name, attributes, body)?;
        Ok(())
    }

    fn link_target(&self, target: &[u8]) -> Result<NodeId, EntryError> {
        let names = path::clean(target).map_err(|error| match error {
            EntryError::Escapes => EntryError::LinkEscapes(Quoted::new(target)),
            other => other,
        })?;
        let Some((name, parents)) = names.split_last() else { return Ok(NodeId::ROOT) };
        let node = find_directory(self.tree, parents)?.and_then(|dir| self.tree.child(dir, name));
        node.ok_or_else(|| EntryError::LinkToNothing(Quoted::new(target)))
    }

    /// Folders need no entries of their own. An implied one replaces a lower layer's file.
    fn make_directory(&mut self, names: &[&[u8]]) -> Result<NodeId, EntryError> {
        let mut walk = Walk::new(names);
        while let Some(name) = walk.advance(self.tree)? {
            if self.written.has(walk.current(), &name) {
                return Err(BuildError::NotADirectory.into());
            }
            self.usage.add_entry(name.len());
            let node = self.tree.create(walk.current(), &name, 0o755.into(), Body::Directory)?;
            walk.enter(name, node)?;
        }
        let mut directory = NodeId::ROOT;
        for (name, node) in walk.trail {
            self.written.add(directory, &name);
            directory = node;
        }
        Ok(directory)
    }

    fn white_out(&mut self, parents: &[&[u8]], name: &[u8]) -> Result<(), EntryError> {
        if matches!(name, b"" | b"." | b"..") {
            return Err(EntryError::BadWhiteout);
        }
        // Some tools white out a folder and then each of its files, which must not revive it.
        let Some(parent) = find_directory(self.tree, parents)? else { return Ok(()) };
        match self.tree.child(parent, name) {
            Some(node) if self.written.has(parent, name) => self.purge(node),
            _ => self.tree.unlink(parent, name),
        }
        Ok(())
    }

    /// Removes what the lower layers put below `top`, at any depth.
    fn purge(&mut self, top: NodeId) {
        let mut pending = vec![top];
        while let Some(directory) = pending.pop() {
            if !self.tree.is_directory(directory) || !self.written.purged.insert(directory) {
                continue;
            }
            let mut lower = Vec::new();
            for (name, child) in self.tree.children(directory) {
                match self.written.has(directory, name) {
                    true => pending.push(child),
                    false => lower.push(name.to_vec()),
                }
            }
            for name in lower {
                self.tree.unlink(directory, &name);
            }
        }
    }
}
