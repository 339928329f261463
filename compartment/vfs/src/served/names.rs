//! Looking up, making, moving and removing names. The caller holds each directory's lock, and has
//! checked its rights there.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::fuse::{Create, Entry, MakeDirectory, MakeNode, Opened, Operation, Rename};
use bulkhead_base::{Errno, Result};
use hashbrown::HashTable;
use zerocopy::{FromBytes, IntoBytes};

use super::connection::{Moment, Validity, or_if_missing};
use super::{Handle, Message, Served};
use crate::bytes::{Bytes, Key, mix};
use crate::node::{Body, Node};
use crate::tree::Dentry;
use crate::{OpenFlags, RenameFlags};

/// A sweep comes after this many new names, and drops those that have not been used since the last.
const SWEEP_INTERVAL: usize = 1500;

#[derive(Default)]
pub(super) struct Names {
    table: HashTable<Name>,
    added: usize,
}

struct Name {
    hash: u64,
    parent: Arc<Dentry>,
    text: Bytes,
    /// `None` if there is no such name.
    child: Option<Arc<Dentry>>,
    validity: Validity,
    was_used: bool,
}

/// A name in a directory. Two dentries of one directory share it, so each sees the other's changes.
#[derive(Clone, Copy)]
struct Place<'a> {
    served: &'a Served,
    parent: &'a Arc<Dentry>,
    name: &'a [u8],
    hash: u64,
}

#[repr(C)]
#[derive(FromBytes, IntoBytes)]
struct Created(Entry, Opened);

impl<'a> Place<'a> {
    fn new(parent: &'a Arc<Dentry>, name: &'a [u8]) -> Result<Self> {
        let served = parent.node.served().ok_or(Errno::EINVAL)?;
        Ok(Place { served, parent, name, hash: mix(served.id, Key::new(name).hash) })
    }

    fn is(&self, other: &Name) -> bool {
        *other.text == *self.name
            && other.parent.node.served().is_some_and(|it| it.id == self.served.id)
    }

    /// What was last heard of it, and for how long that holds.
    fn recall(&self) -> Option<(Option<Arc<Dentry>>, Validity)> {
        let mut names = self.served.connection.names.lock();
        let name = names.table.find_mut(self.hash, |other| self.is(other))?;
        name.was_used = true;
        Arc::ptr_eq(&name.parent, self.parent).then(|| (name.child.clone(), name.validity))
    }

    /// The caller drops it, since that may send a request.
    fn take(&self) -> Option<Name> {
        let mut names = self.served.connection.names.lock();
        Some(names.table.find_entry(self.hash, |other| self.is(other)).ok()?.remove().0)
    }

    fn remember(&self, child: Option<Arc<Dentry>>, validity: Validity) {
        let text =
            child.as_ref().map_or_else(|| Bytes::copy(self.name), |child| child.place().name);
        let (hash, parent) = (self.hash, self.parent.clone());
        let (old, mut swept) = (self.take(), Vec::new());
        let mut names = self.served.connection.names.lock();
        names.added += usize::from(old.is_none());
        if names.added > SWEEP_INTERVAL.max(names.table.len() / 4) {
            names.added = 0;
            let is_idle = |name: &mut Name| {
                let is_held = name.child.as_ref().is_some_and(|child| Arc::strong_count(child) > 1);
                !core::mem::take(&mut name.was_used) && !is_held
            };
            swept.extend(names.table.extract_if(is_idle));
        }
        let name = Name { hash, parent, text, child, validity, was_used: false };
        names.table.insert_unique(hash, name, |name| name.hash);
        drop(names);
    }

    /// `known` is what had that name before.
    fn enter(
        &self,
        entry: &Entry,
        asked: Moment,
        known: Option<Arc<Dentry>>,
    ) -> Result<Arc<Dentry>> {
        if entry.node == 0 {
            return Err(Errno::EIO);
        }
        let node =
            self.served.connection.node_of(entry, asked, known.as_ref().map(|it| &it.node))?;
        let child = known.filter(|known| Arc::ptr_eq(&known.node, &node));
        let child =
            child.unwrap_or_else(|| Dentry::new(Some(self.parent), Bytes::copy(self.name), node));
        self.remember(Some(child.clone()), name_validity(entry, asked));
        Ok(child)
    }

    /// If it fails, what we knew of the name may be why.
    fn change<T: FromBytes + IntoBytes>(&self, message: Message) -> Result<(Moment, T)> {
        let asked = self.served.connection.now();
        let answer = self.served.connection.ask(message);
        self.served.note_change();
        if answer.is_err() {
            self.expire();
        }
        Ok((asked, answer?))
    }

    fn expire(&self) {
        let mut names = self.served.connection.names.lock();
        if let Some(name) = names.table.find_mut(self.hash, |other| self.is(other)) {
            name.validity.until = 0;
        }
    }

    /// A request for a node with the draft's owner.
    fn making(&self, operation: Operation, draft: &Node) -> Message<'static, 'static> {
        let owner = draft.owner();
        self.served
            .message(operation)
            .edit(|header| (header.uid, header.gid) = (owner.uid, owner.gid))
    }
}

fn name_validity(entry: &Entry, asked: Moment) -> Validity {
    asked.valid_for(entry.valid_seconds[0], entry.valid_nanoseconds[0])
}

impl Dentry {
    pub fn served_child(self: &Arc<Self>, name: &[u8]) -> Result<Option<Arc<Dentry>>> {
        let place = Place::new(self, name)?;
        let connection = &place.served.connection;
        connection.admit()?;
        self.node.refresh_permissions()?;
        let known = match place.recall() {
            Some((child, validity)) if connection.holds(validity, 0) => return Ok(child),
            recalled => recalled.and_then(|(child, _)| child),
        };
        let (asked, message) = (connection.now(), place.served.message(Operation::Lookup));
        match connection.ask::<Entry>(message.with_name(name)) {
            Ok(entry) if entry.node != 0 => return place.enter(&entry, asked, known).map(Some),
            Ok(entry) => place.remember(None, name_validity(&entry, asked)),
            Err(Errno::ENOENT) => drop(place.take()),
            Err(errno) => return Err(errno),
        }
        Ok(None)
    }

    /// Has the server make a node like the draft.
    pub fn make_served(self: &Arc<Self>, name: &[u8], draft: &Node) -> Result<Arc<Dentry>> {
        let (place, mode) = (Place::new(self, name)?, draft.mode());
        let make_node = |device: u64| {
            let node = MakeNode { mode, device: device as u32, ..MakeNode::default() };
            place.making(Operation::MakeNode, draft).with(&node).with_name(name)
        };
        let message = match &draft.body {
            Body::Directory(_) => {
                let directory = MakeDirectory { mode: mode & 0o7777, umask: 0 };
                place.making(Operation::MakeDirectory, draft).with(&directory).with_name(name)
            }
            Body::Symlink(text) => {
                place.making(Operation::Symlink, draft).with_name(name).with_name(text)
            }
            Body::Device(device) => {
                make_node(u32::try_from(device.encoded()).or(Err(Errno::EINVAL))?.into())
            }
            _ => make_node(0),
        };
        let (asked, entry) = place.change(message)?;
        place.enter(&entry, asked, None)
    }

    /// As `make_served`, for a regular file that is to be open at once.
    pub fn create_served(
        self: &Arc<Self>,
        name: &[u8],
        draft: &Node,
        flags: OpenFlags,
    ) -> Result<(Arc<Dentry>, Handle)> {
        let place = Place::new(self, name)?;
        let asked_for = Handle::flags_to_send(flags) | OpenFlags::CREAT | flags & OpenFlags::EXCL;
        let create = Create { flags: asked_for.bits(), mode: draft.mode(), ..Create::default() };
        match place.change(place.making(Operation::Create, draft).with(&create).with_name(name)) {
            Err(Errno::ENOSYS) => {
                let child = self.make_served(name, draft)?;
                Ok((child.clone(), Handle::open(&child.node, flags)?))
            }
            created => {
                let (asked, Created(entry, opened)) = created?;
                let child = place.enter(&entry, asked, None)?;
                Ok((child.clone(), Handle::adopt(&child.node, Some(opened.handle), flags)))
            }
        }
    }

    pub fn link_served(self: &Arc<Self>, name: &[u8], node: &Node) -> Result<()> {
        let (place, linked) = (Place::new(self, name)?, node.served().ok_or(Errno::EXDEV)?);
        let message = place.served.message(Operation::Link).with(&linked.id).with_name(name);
        let (asked, entry) = or_if_missing(place.change(message), Err(Errno::EPERM))?;
        let entered = place.enter(&entry, asked, None);
        linked.note_change();
        entered.map(drop)
    }

    pub fn remove_served(self: &Arc<Self>, name: &[u8], child: &Dentry) -> Result<()> {
        let place = Place::new(self, name)?;
        let operation = match child.node.is_directory() {
            _ if child.is_mounted_on() => return Err(Errno::EBUSY),
            true => Operation::RemoveDirectory,
            false => Operation::Unlink,
        };
        place.change::<()>(place.served.message(operation).with_name(name))?;
        child.note_removal();
        // A server that vouches for the name is as good for its absence.
        let validity = place.take().map(|name| name.validity).unwrap_or_default();
        if !place.served.connection.terms.is_program && !child.node.is_directory() {
            place.remember(None, validity);
        }
        Ok(())
    }

    fn note_removal(&self) {
        let is_directory = self.node.is_directory();
        self.node
            .change_links(|links| Some(if is_directory { 0 } else { links.saturating_sub(1) }));
        self.node.served().inspect(|served| served.note_change());
        self.mark_removed();
    }

    /// Moves `self`, which is `old`. `target` is what `new` is so far. Needs the rename lock.
    pub fn rename_served(
        self: &Arc<Self>,
        old: (&Arc<Dentry>, &[u8]),
        new: (&Arc<Dentry>, &[u8]),
        target: Option<&Arc<Dentry>>,
        flags: RenameFlags,
    ) -> Result<()> {
        if target.is_some_and(|target| target.is_mounted_on()) {
            return Err(Errno::EBUSY);
        }
        let (old, new) = (Place::new(old.0, old.1)?, Place::new(new.0, new.1)?);
        let rename = Rename { new_parent: new.served.id, flags: flags.bits(), unused: 0 };
        let message = match flags.is_empty() {
            true => old.served.message(Operation::Rename).with(&rename.new_parent),
            false => old.served.message(Operation::RenameWithFlags).with(&rename),
        };
        let renamed = old.change::<()>(message.with_name(old.name).with_name(new.name));
        new.served.note_change();
        or_if_missing(renamed, Err(Errno::EINVAL)).inspect_err(|_| new.expire())?;

        let validity = old.take().map(|name| name.validity).unwrap_or_default();
        let arrive = |dentry: &Arc<Dentry>, place: Place| {
            dentry.move_to(place.parent, Bytes::copy(place.name));
            dentry.node.served().inspect(|served| served.note_change());
            place.remember(Some(dentry.clone()), validity);
        };
        match target {
            Some(target) if flags == RenameFlags::EXCHANGE => arrive(target, old),
            Some(target) => target.note_removal(),
            None => {}
        }
        arrive(self, new);
        Ok(())
    }
}
