//! The table of marks. A mark keeps its node alive, and so the node's address is its key.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Mutex, Result};
use hashbrown::HashTable;

use super::queue::Queue;
use super::{Changes, Event, Inotify, WANTED};
use crate::bytes::mix;
use crate::file::{Alerts, Reason};
use crate::node::Node;
use crate::{Caller, Fd, OpenFile};

static MARKS: Mutex<Marks> = Mutex::new(Marks { nodes: HashTable::new(), count: 0 });

struct Marks {
    nodes: HashTable<Marked>,
    count: usize,
}

struct Marked {
    node: Arc<Node>,
    marks: Vec<Mark>,
}

struct Mark {
    wanted: Changes,
    listener: Listener,
}

enum Listener {
    /// With the watch descriptor.
    Inotify(Arc<Queue>, i32),
    /// An open directory, which is sent a signal.
    Directory(Arc<Alerts>, Fd),
}

impl Listener {
    fn is<T>(&self, other: &Arc<T>) -> bool {
        match self {
            Self::Inotify(queue, _) => core::ptr::addr_eq(Arc::as_ptr(queue), Arc::as_ptr(other)),
            Self::Directory(to, _) => core::ptr::addr_eq(Arc::as_ptr(to), Arc::as_ptr(other)),
        }
    }
}

impl Mark {
    /// Returns whether the mark stays.
    fn hear(&self, event: Event) -> bool {
        let is_excluded = event.is_unlinked && self.wanted.contains(Changes::EXCL_UNLINK);
        if is_excluded || !self.wanted.intersects(event.change - Changes::ISDIR) {
            return true;
        }
        match &self.listener {
            Listener::Inotify(queue, id) => queue.add(*id, event),
            Listener::Directory(alerts, fd) => alerts.send(Reason::Message, *fd),
        }
        !self.wanted.contains(Changes::ONESHOT)
    }
}

fn hash(node: &Node) -> u64 {
    mix(0, core::ptr::from_ref(node).addr() as u64)
}

impl Marks {
    fn of(&mut self, node: &Node) -> Option<&mut Marked> {
        self.nodes.find_mut(hash(node), |marked| core::ptr::eq(&*marked.node, node))
    }

    fn find<T>(&mut self, node: &Node, listener: &Arc<T>) -> Option<&mut Mark> {
        self.of(node)?.marks.iter_mut().find(|mark| mark.listener.is(listener))
    }

    fn add(&mut self, node: &Arc<Node>, mark: Mark) -> Result<()> {
        if self.count == Inotify::MAX_WATCHES {
            return Err(Errno::ENOSPC);
        }
        if let Some(marked) = self.of(node) {
            marked.marks.try_reserve(1)?;
            marked.marks.push(mark);
        } else {
            let (rehash, mut marks) = (|marked: &Marked| hash(&marked.node), Vec::new());
            self.nodes.try_reserve(1, rehash).map_err(|_| Errno::ENOMEM)?;
            marks.try_reserve_exact(1)?;
            marks.push(mark);
            self.nodes.insert_unique(hash(node), Marked { node: node.clone(), marks }, rehash);
        }
        self.count += 1;
        Ok(())
    }

    /// Ends the marks that `stays` declines, and publishes what the others want. The caller's
    /// reference keeps the node from being freed under the lock.
    fn retain(&mut self, node: &Node, stays: &mut dyn FnMut(&Mark) -> bool) {
        let is_it = |marked: &Marked| core::ptr::eq(&*marked.node, node);
        let Ok(mut entry) = self.nodes.find_entry(hash(node), is_it) else { return };
        let marks = &mut entry.get_mut().marks;
        for mark in marks.extract_if(.., |mark| !stays(mark)) {
            self.count -= 1;
            if let Listener::Inotify(queue, id) = mark.listener {
                queue.end_watch(id);
            }
        }
        // Every mark has to go with its node.
        let wanted = marks.iter().map(|mark| mark.wanted | Changes::DELETE_SELF);
        let wanted = wanted.collect::<Changes>().bits();
        node.marked_for.store(wanted, Relaxed);
        WANTED.store(if self.count == 0 { 0 } else { WANTED.load(Relaxed) | wanted }, Relaxed);
        if marks.is_empty() {
            entry.remove();
        }
    }

    fn publish(&mut self, node: &Node) {
        self.retain(node, &mut |_| true);
    }
}

#[inline(never)]
pub(super) fn deliver(node: &Node, event: Event) {
    MARKS.lock().retain(node, &mut |mark| mark.hear(event));
}

/// For a node that has lost its last name, and is no longer open by that.
#[cold]
pub(crate) fn forget_node(node: &Node) {
    MARKS.lock().retain(node, &mut |mark| {
        mark.hear(Event::plain(Changes::DELETE_SELF));
        false
    });
}

/// Returns the watch descriptor.
pub(super) fn watch(queue: &Arc<Queue>, node: &Arc<Node>, wanted: Changes) -> Result<i32> {
    let mut marks = MARKS.lock();
    let id = match marks.find(node, queue) {
        Some(_) if wanted.contains(Changes::MASK_CREATE) => return Err(Errno::EEXIST),
        Some(Mark { wanted: old, listener: Listener::Inotify(_, id) }) => {
            *old = if wanted.contains(Changes::MASK_ADD) { *old | wanted } else { wanted };
            *id
        }
        _ => queue.start_watch(node, |id| {
            marks.add(node, Mark { wanted, listener: Listener::Inotify(queue.clone(), id) })
        })?,
    };
    marks.publish(node);
    Ok(id)
}

pub(super) fn unwatch<T>(listener: &Arc<T>, node: &Node) {
    MARKS.lock().retain(node, &mut |mark| !mark.listener.is(listener));
}

impl OpenFile {
    /// As `F_NOTIFY`, which adds to what was asked for before.
    // GAP: the request ends with the open file, and not as soon as one of its descriptors is closed.
    pub fn watch_directory(&self, caller: &Caller, fd: Fd, wanted: Changes) -> Result<()> {
        let node = &self.location().dentry.node;
        if !node.is_directory() {
            return Err(Errno::ENOTDIR);
        }
        let (alerts, mut marks) = (self.alerts_for(caller)?, MARKS.lock());
        match marks.find(node, &alerts) {
            Some(mark) => {
                let once = mark.wanted & wanted & Changes::ONESHOT;
                let wanted = ((mark.wanted | wanted) - Changes::ONESHOT) | once;
                *mark = Mark { wanted, listener: Listener::Directory(alerts, fd) };
            }
            None => marks.add(node, Mark { wanted, listener: Listener::Directory(alerts, fd) })?,
        }
        marks.publish(node);
        Ok(())
    }

    pub fn unwatch_directory(&self) {
        if self.node().marked_for.load(Relaxed) != 0 {
            unwatch(&self.alerts(), self.node());
        }
    }
}
