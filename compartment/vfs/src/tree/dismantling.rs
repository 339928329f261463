//! Freeing the files of a container that has left its pod. A compartment's own go with its memory.

use alloc::vec;

use super::View;
use super::file_system::Kind;
use crate::node::Body;

impl View {
    /// A directory and its children hold each other, so they must be parted. Whoever still has one of
    /// its directories open finds that removed.
    pub fn dismantle(self) {
        for mount in self.mounts.clear() {
            let is_shared = matches!(mount.file_system.kind, Kind::Served(_) | Kind::MessageQueues);
            if mount.is_bound || is_shared {
                continue;
            }
            let mut left = vec![mount.root.clone()];
            while let Some(dentry) = left.pop() {
                if let Body::Directory(table) = &dentry.node.body {
                    let children = {
                        let mut table = table.lock();
                        dentry.mark_removed();
                        table.clear()
                    };
                    left.extend(children.filter(|child| child.node.is_directory()));
                }
            }
        }
    }
}
