//! What a node of a served file system has besides, and how its attributes are kept fresh.

use alloc::sync::{Arc, Weak};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use bulkhead_abi::fuse::{
    Attributes, BY_HANDLE, Described, Entry, Forget, GetAttributes, Operation, ROOT,
};
use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_image::{Device, FileType, Timestamp};
use linux_raw_sys::general::{PATH_MAX, S_IFMT};

use super::Message;
use super::connection::{Connection, Moment, Validity};
use super::mirror::Mirror;
use crate::bytes::Bytes;
use crate::node::{Body, Node, Ownership};

/// A check of permissions makes do with attributes that have expired by less than this.
const PERMISSIONS_GRACE: u64 = 100_000_000;

pub(crate) struct Served {
    pub connection: Arc<Connection>,
    /// The server's number for it.
    pub(super) id: u64,
    pub size: AtomicU64,
    pub allocated: AtomicU64,
    lookups: AtomicU64,
    validity: Mutex<Validity>,
    /// The serial after our last change. Its times and counts are unknown until asked for since.
    changed_at: AtomicU64,
    /// It is also held during each write, so that appends take turns.
    pub(super) mirror: Mutex<Weak<Mutex<Mirror>>>,
}

impl Served {
    pub(super) fn message<'a, 'b>(&self, operation: Operation) -> Message<'a, 'b> {
        self.connection.message(operation, self.id)
    }

    /// Follows each change that we have asked for, even one that has failed half way.
    pub(super) fn note_change(&self) {
        self.changed_at.store(self.connection.next_serial(), SeqCst);
    }

    /// For when another client may have changed it.
    pub(super) fn expire(&self) {
        self.validity.lock().until = 0;
    }

    pub(super) fn let_go(&self, is_removed: bool) {
        let mut nodes = self.connection.nodes.lock();
        if nodes.get(&self.id).is_some_and(|node| node.strong_count() == 0) {
            nodes.remove(&self.id);
        }
        drop(nodes);
        let forget = Forget { node: self.id, count: self.lookups.load(Relaxed) };
        if forget.count != 0 {
            self.connection.forget(forget, is_removed);
        }
    }
}

impl Connection {
    fn new_node(self: &Arc<Self>, id: u64, lookups: u64, it: &Attributes) -> Result<Arc<Node>> {
        let (size, allocated, validity, changed_at, mirror) = Default::default();
        let (connection, lookups) = (self.clone(), AtomicU64::new(lookups));
        let served =
            Served { connection, id, size, allocated, lookups, validity, changed_at, mirror };
        let device = Device {
            major: it.device >> 8 & 0xfff,
            minor: it.device & 0xff | it.device >> 12 & !0xff,
        };
        let body = match FileType::from_mode(it.mode).ok_or(Errno::EIO) {
            Ok(FileType::Regular) => Ok(Body::Served),
            Ok(FileType::Directory) => Ok(Body::empty_directory()),
            Ok(FileType::Symlink) => self
                .ask_for_bytes(served.message(Operation::ReadLink), PATH_MAX as usize - 1)
                .map(|text| Body::Symlink(Bytes::copy(&text))),
            other => other.map(|special| Body::special(special, device)),
        };
        let body = body.inspect_err(|_| served.let_go(false))?;
        let owner = Ownership { uid: it.uid, gid: it.gid };
        Ok(Node::new_served(it.number, it.mode & 0xffff, owner, body, served))
    }

    /// For a program, which cannot be asked before it has mounted. Its attributes have expired.
    pub fn guess_root(self: &Arc<Self>, mode: u32, uid: u32, gid: u32) -> Result<Arc<Node>> {
        self.new_node(
            ROOT,
            0,
            &Attributes { number: ROOT, mode, uid, gid, ..Attributes::default() },
        )
    }

    pub fn find_root(self: &Arc<Self>) -> Result<Arc<Node>> {
        let message = self.message(Operation::GetAttributes, ROOT).with(&GetAttributes::default());
        let (asked, described) = (self.now(), self.ask::<Described>(message)?);
        let root = self.new_node(ROOT, 0, &described.attributes)?;
        root.adopt_described(&described, asked);
        Ok(root)
    }

    /// The node that an entry stands for. `known` is what had that name before.
    pub(super) fn node_of(
        self: &Arc<Self>,
        entry: &Entry,
        asked: Moment,
        known: Option<&Arc<Node>>,
    ) -> Result<Arc<Node>> {
        let is_it = |node: &Arc<Node>| {
            node.served().is_some_and(|served| served.id == entry.node)
                && node.mode() & S_IFMT == entry.attributes.mode & S_IFMT
        };
        let by_number = || self.nodes.lock().get(&entry.node).and_then(Weak::upgrade);
        let node = match known.cloned().filter(is_it).or_else(|| by_number().filter(is_it)) {
            Some(node) => {
                node.served().inspect(|served| _ = served.lookups.fetch_add(1, Relaxed));
                node
            }
            None => {
                self.register(entry.node, self.new_node(entry.node, 1, &entry.attributes)?, is_it)
            }
        };
        node.adopt(
            &entry.attributes,
            asked.valid_for(entry.valid_seconds[1], entry.valid_nanoseconds[1]),
        );
        Ok(node)
    }

    /// Another thread may have found the file by another name meanwhile. A directory is never shared:
    /// it has one name for us, whatever the server says, so that locks follow the tree.
    fn register(&self, id: u64, node: Arc<Node>, is_it: impl Fn(&Arc<Node>) -> bool) -> Arc<Node> {
        if node.is_directory() {
            return node;
        }
        let mut nodes = self.nodes.lock();
        let rival = nodes.get(&id).and_then(Weak::upgrade);
        if !rival.as_ref().is_some_and(&is_it) {
            nodes.insert(id, Arc::downgrade(&node));
        }
        // Dropping a node takes that lock.
        drop(nodes);
        rival.filter(is_it).unwrap_or(node)
    }
}

impl Node {
    fn adopt(&self, attributes: &Attributes, validity: Validity) {
        let Some(served) = self.served() else { return };
        let mut current = served.validity.lock();
        // An answer may overtake another, or a change of ours.
        if validity.asked.serial < current.asked.serial
            || validity.asked.serial < served.changed_at.load(SeqCst) && current.until != 0
        {
            return;
        }
        *current = validity;
        let Attributes { size, sectors, seconds, nanoseconds, mode, links, uid, gid, .. } =
            *attributes;
        self.set_permissions(mode, Ownership { uid, gid });
        // Zero would say that the directory has been removed, and some servers do not count.
        self.change_links(|old| {
            Some(if self.is_directory() { links.max(old.min(1)) } else { links })
        });
        let time =
            |which: usize| Timestamp { seconds: seconds[which], nanoseconds: nanoseconds[which] };
        self.times.adopt([0, 1, 2].map(time));
        served.size.store(size.min(i64::MAX as u64), Relaxed);
        served.allocated.store(sectors.saturating_mul(512), Relaxed);
    }

    pub(super) fn adopt_described(&self, described: &Described, asked: Moment) {
        let validity = asked.valid_for(described.valid_seconds, described.valid_nanoseconds);
        self.adopt(&described.attributes, validity);
    }

    /// Asks for the attributes, unless all of them are known. A program may need an open file's handle.
    pub(super) fn refresh(&self, handle: Option<u64>) -> Result<()> {
        let Some(served) = self.served() else { return Ok(()) };
        let validity = *served.validity.lock();
        let is_unchanged = validity.asked.serial > served.changed_at.load(SeqCst);
        match is_unchanged && served.connection.holds(validity, 0) {
            true => served.connection.admit(),
            false => self.ask_for_attributes(served, handle),
        }
    }

    /// As `refresh`, for the size alone, which we keep up with as we write.
    pub(super) fn refresh_size(&self, handle: u64) -> Result<u64> {
        let served = self.served().ok_or(Errno::EINVAL)?;
        let validity = *served.validity.lock();
        if !served.connection.holds(validity, 0) {
            self.ask_for_attributes(served, Some(handle))?;
        }
        Ok(served.size.load(Relaxed))
    }

    pub fn refresh_permissions(&self) -> Result<()> {
        let Some(served) = self.served() else { return Ok(()) };
        let validity = *served.validity.lock();
        match served.connection.holds(validity, PERMISSIONS_GRACE) {
            true => Ok(()),
            false => self.ask_for_attributes(served, None),
        }
    }

    fn ask_for_attributes(&self, served: &Served, handle: Option<u64>) -> Result<()> {
        let flags = handle.map_or(0, |_| BY_HANDLE);
        let question = GetAttributes { flags, unused: 0, handle: handle.unwrap_or(0) };
        let (asked, message) = (served.connection.now(), served.message(Operation::GetAttributes));
        self.adopt_described(&served.connection.ask(message.with(&question))?, asked);
        Ok(())
    }

    #[cold]
    pub fn is_judged_by_server(&self) -> bool {
        self.served().is_some_and(|served| served.connection.terms.judges_access)
    }
}

impl Drop for Node {
    #[inline]
    fn drop(&mut self) {
        if let Some(served) = self.served() {
            served.let_go(self.links() == 0);
        }
    }
}
