//! The files that the client knows.
//!
//! The nodes that were used last keep a descriptor, and so follow their file wherever it goes. The
//! others are found again by the name that they were last seen under.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::sync::Arc;

use bulkhead_abi::fuse::ROOT;
use rustix::fs::FileType;
use rustix::io::{Errno, Result};

use crate::descriptors::{Allowance, Ticket};
use crate::host::{Identity, Status, Time};
use crate::message::Name;
use crate::view::Record;

const MOST_NODES: usize = 65_536;

pub struct Node {
    pub identity: Identity,
    pub born: Time,
    pub kind: FileType,
    /// It outlasts this node. Parents lead to the root, which has none.
    pub parent: u64,
    pub name: Box<[u8]>,
    /// How far beneath the root it was last.
    pub depth: usize,
    /// By handle.
    pub opened: BTreeMap<u64, Arc<File>>,
    /// What was stored with the file, when it had this time of change.
    pub record: Option<(Time, Option<Record>)>,
    kept: Option<Kept>,
    lookups: u64,
    children: usize,
}

struct Kept {
    file: Arc<File>,
    last_use: u64,
    _ticket: Ticket,
}

impl Node {
    fn new(status: &Status) -> Self {
        Self {
            identity: status.identity,
            born: status.born,
            kind: status.kind,
            parent: 0,
            name: Box::default(),
            depth: 0,
            opened: BTreeMap::new(),
            record: None,
            kept: None,
            lookups: 0,
            children: 0,
        }
    }

    fn file(&self) -> Option<&Arc<File>> {
        self.kept.as_ref().map(|kept| &kept.file).or_else(|| self.opened.values().next())
    }

    pub fn is(&self, status: &Status) -> bool {
        (self.identity, self.kind) == (status.identity, status.kind)
            && (self.file().is_some() || self.born == status.born)
    }
}

pub struct Nodes {
    pub root: Arc<File>,
    nodes: HashMap<u64, Node>,
    by_identity: HashMap<Identity, u64>,
    /// Those that keep a descriptor.
    by_last_use: BTreeMap<u64, u64>,
    allowance: Allowance,
    last_id: u64,
    uses: u64,
}

impl Nodes {
    pub fn new(root: File, status: &Status) -> Self {
        Self {
            root: Arc::new(root),
            nodes: HashMap::from([(ROOT, Node::new(status))]),
            by_identity: HashMap::from([(status.identity, ROOT)]),
            by_last_use: BTreeMap::new(),
            allowance: Allowance::for_nodes(),
            last_id: ROOT,
            uses: 0,
        }
    }

    pub fn get(&mut self, id: u64) -> Result<&mut Node> {
        self.nodes.get_mut(&id).ok_or(Errno::STALE)
    }

    pub fn known(&self, status: &Status) -> Option<u64> {
        let id = *self.by_identity.get(&status.identity)?;
        (id == ROOT || self.nodes.get(&id)?.is(status)).then_some(id)
    }

    pub fn check_room(&self) -> Result<()> {
        if self.nodes.len() < MOST_NODES { Ok(()) } else { Err(Errno::NFILE) }
    }

    /// Counts one lookup of a file. Without its `known` node, it gets a new one.
    pub fn enter(
        &mut self,
        known: Option<u64>,
        status: &Status,
        parent: u64,
        name: Name,
    ) -> Result<u64> {
        let id = known.unwrap_or(self.last_id + 1);
        if known.is_none() {
            self.check_room()?;
            self.last_id = id;
            self.nodes.insert(id, Node::new(status));
            self.by_identity.insert(status.identity, id);
        }
        self.get(id)?.lookups += 1;
        self.place(id, parent, name)?;
        Ok(id)
    }

    /// Notes where a node has been seen.
    pub fn place(&mut self, id: u64, parent: u64, name: Name) -> Result<()> {
        let node = self.get(id)?;
        let (old_parent, has_children) = (node.parent, node.children > 0);
        let is_unmoved = old_parent == parent && *node.name == *name.bytes();
        // Mounts, and the host's moves, can show a directory beneath itself.
        if is_unmoved || id == ROOT || id == parent || has_children && self.is_within(parent, id) {
            return Ok(());
        }
        let above = self.get(parent)?;
        above.children += 1;
        let depth = above.depth + 1;
        let node = self.get(id)?;
        (node.parent, node.name, node.depth) = (parent, name.bytes().into(), depth);
        if let Ok(above) = self.get(old_parent) {
            above.children -= 1;
            self.forget(old_parent, 0);
        }
        Ok(())
    }

    fn is_within(&self, id: u64, ancestor: u64) -> bool {
        std::iter::successors(Some(id), |id| self.nodes.get(id).map(|node| node.parent))
            .any(|id| id == ancestor)
    }

    /// The node goes if nothing needs it any more, and so do its parents.
    pub fn forget(&mut self, mut id: u64, mut count: u64) {
        while let Ok(node) = self.get(id) {
            node.lookups = node.lookups.saturating_sub(std::mem::take(&mut count));
            if id == ROOT || node.lookups > 0 || node.children > 0 || !node.opened.is_empty() {
                return;
            }
            let (identity, parent) = (node.identity, node.parent);
            self.let_go(id);
            self.nodes.remove(&id);
            if self.by_identity.get(&identity) == Some(&id) {
                self.by_identity.remove(&identity);
            }
            self.nodes.entry(parent).and_modify(|above| above.children -= 1);
            id = parent;
        }
    }

    /// The node's descriptor, if it has one. The file may have left the folder.
    pub fn held(&mut self, id: u64) -> Option<Arc<File>> {
        if id == ROOT {
            return Some(self.root.clone());
        }
        self.kept(id).or_else(|| self.nodes.get(&id)?.file().cloned())
    }

    /// The same, but not one that goes with a handle.
    pub fn kept(&mut self, id: u64) -> Option<Arc<File>> {
        let kept = self.nodes.get_mut(&id)?.kept.as_mut()?;
        self.uses += 1;
        self.by_last_use.remove(&kept.last_use);
        self.by_last_use.insert(self.uses, id);
        kept.last_use = self.uses;
        Some(kept.file.clone())
    }

    /// Keeps a descriptor that no handle shares, if need be in place of the oldest.
    pub fn keep(&mut self, id: u64, file: &Arc<File>) {
        self.let_go(id);
        let ticket = self.allowance.take().ok().or_else(|| {
            let oldest = *self.by_last_use.values().next()?;
            self.let_go(oldest);
            self.allowance.take().ok()
        });
        if let (Some(_ticket), Some(node)) = (ticket, self.nodes.get_mut(&id)) {
            self.uses += 1;
            self.by_last_use.insert(self.uses, id);
            node.kept = Some(Kept { file: file.clone(), last_use: self.uses, _ticket });
        }
    }

    pub fn let_go(&mut self, id: u64) {
        if let Some(kept) = self.nodes.get_mut(&id).and_then(|node| node.kept.take()) {
            self.by_last_use.remove(&kept.last_use);
        }
    }
}
