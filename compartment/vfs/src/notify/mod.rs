//! Telling programs what happens to files. See inotify(7), and `F_NOTIFY` in fcntl(2).
//!
//! A *mark* on a node leads to one listener. While nothing is marked, a report costs one load and one
//! branch, and it takes a lock only if the node or its directory has a mark that wants it.

mod inotify;
mod marks;
mod queue;

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::*;

pub use self::inotify::Inotify;
pub(crate) use self::marks::forget_node;
use crate::node::Node;
use crate::tree::Dentry;
use crate::{OpenFile, flags};

flags! {
    /// What happens to files, and how a mark listens for it.
    Changes {
        ACCESS = IN_ACCESS, MODIFY = IN_MODIFY, ATTRIB = IN_ATTRIB, CLOSE_WRITE = IN_CLOSE_WRITE,
        CLOSE_NOWRITE = IN_CLOSE_NOWRITE, OPEN = IN_OPEN, MOVED_FROM = IN_MOVED_FROM,
        MOVED_TO = IN_MOVED_TO, CREATE = IN_CREATE, DELETE = IN_DELETE,
        DELETE_SELF = IN_DELETE_SELF, MOVE_SELF = IN_MOVE_SELF, UNMOUNT = IN_UNMOUNT,
        OVERFLOW = IN_Q_OVERFLOW, IGNORED = IN_IGNORED, ONLYDIR = IN_ONLYDIR,
        DONT_FOLLOW = IN_DONT_FOLLOW, EXCL_UNLINK = IN_EXCL_UNLINK, MASK_CREATE = IN_MASK_CREATE,
        MASK_ADD = IN_MASK_ADD, ISDIR = IN_ISDIR, ONESHOT = IN_ONESHOT,
    }
}

/// All that any mark has wanted since there was last none.
static WANTED: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
struct Event<'a> {
    change: Changes,
    /// Empty for an event of the marked node itself.
    name: &'a [u8],
    /// Pairs the two halves of a rename.
    cookie: u32,
    /// It came through an open file whose name has been removed.
    is_unlinked: bool,
}

impl Event<'_> {
    const fn plain(change: Changes) -> Self {
        Self { change, name: b"", cookie: 0, is_unlinked: false }
    }
}

impl Changes {
    #[inline(always)]
    fn is_in(self, set: &AtomicU32) -> bool {
        set.load(Relaxed) & self.bits() != 0
    }

    fn about(self, node: &Node) -> Self {
        if node.is_directory() { self | Self::ISDIR } else { self }
    }
}

impl Node {
    /// To the node's own marks alone.
    #[inline]
    pub fn report(&self, change: Changes) {
        if change.is_in(&self.marked_for) {
            let change = if change == Changes::ATTRIB { change.about(self) } else { change };
            marks::deliver(self, Event::plain(change));
        }
    }

    /// That this directory has gained or lost a name. It must still be locked, so that the events of
    /// one name keep their order.
    #[inline]
    pub fn report_name(&self, change: Changes, name: &[u8], child: &Node, cookie: u32) {
        if change.is_in(&self.marked_for) {
            marks::deliver(self, Event { name, cookie, ..Event::plain(change.about(child)) });
        }
    }
}

impl Dentry {
    /// To the marks of the directory that holds this name, and to those of the node.
    #[inline(always)]
    pub fn report(&self, change: Changes) {
        if change.is_in(&WANTED) {
            self.report_to_both(change, false);
        }
    }

    #[inline(never)]
    fn report_to_both(&self, change: Changes, is_through_file: bool) {
        let is_unlinked = is_through_file && self.is_removed();
        let event = Event { is_unlinked, ..Event::plain(change.about(&self.node)) };
        let place = self.place();
        if let Some(parent) = place.parent.filter(|parent| change.is_in(&parent.node.marked_for)) {
            marks::deliver(&parent.node, Event { name: &place.name, ..event });
        }
        if change.is_in(&self.node.marked_for) {
            marks::deliver(&self.node, event);
        }
    }
}

impl OpenFile {
    #[inline(always)]
    pub(crate) fn report(&self, change: Changes) {
        if change.is_in(&WANTED) && !self.is_path_only() {
            self.location().dentry.report_to_both(change, true);
        }
    }
}

/// Never zero.
pub(crate) fn new_cookie() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    LAST.fetch_add(1, Relaxed).wrapping_add(1).max(1)
}
