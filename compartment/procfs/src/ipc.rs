//! `/proc/sysvipc`.

use alloc::vec::Vec;

use bulkhead_base::Result;
use bulkhead_ipc::system_v::{Permissions, messages, segments, semaphores};

use crate::directory::{Item, Items};
use crate::text::Text;

pub const OBJECTS: Items<()> = &[
    ("msg", Item::File(|_, _| queues())),
    ("sem", Item::File(|_, _| sets())),
    ("shm", Item::File(|_, _| segments())),
];

/// Each line is an object's key, id and mode, some figures, its owners, and more figures.
struct Table(Text);

impl Table {
    fn new(heading: &str) -> Result<Self> {
        Text::line(&heading).map(|heading| Table(Text(heading)))
    }

    fn add(
        &mut self,
        id: i32,
        permissions: Permissions,
        before: &[u64],
        after: &[u64],
    ) -> Result<()> {
        let Permissions { key, mode, uid, gid, creator_uid, creator_gid, .. } = permissions;
        let owners = [uid, gid, creator_uid, creator_gid].map(u64::from);
        write!(self.0, "{key:10} {id:10}  {mode:4o}")?;
        before.iter().try_for_each(|figure| write!(self.0, " {figure:10}"))?;
        owners.iter().try_for_each(|owner| write!(self.0, " {owner:5}"))?;
        after.iter().try_for_each(|figure| write!(self.0, " {figure:10}"))?;
        self.0.push(b"\n")
    }

    fn finish(self) -> Result<Vec<u8>> {
        Ok(self.0.0)
    }
}

fn queues() -> Result<Vec<u8>> {
    let mut table = Table::new(
        "       key      msqid perms     cbytes       qnum      lspid      lrpid   uid   gid  cuid  cgid      \
         stime      rtime      ctime",
    )?;
    for (id, queue) in messages::all() {
        let figures =
            [queue.bytes, queue.count, queue.last_sender.into(), queue.last_receiver.into()];
        table.add(
            id,
            queue.permissions,
            &figures,
            &[queue.sent_at, queue.received_at, queue.changed_at],
        )?;
    }
    table.finish()
}

fn sets() -> Result<Vec<u8>> {
    let mut table = Table::new(
        "       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime",
    )?;
    for (id, set) in semaphores::all() {
        table.add(id, set.permissions, &[set.count], &[set.operated_at, set.changed_at])?;
    }
    table.finish()
}

fn segments() -> Result<Vec<u8>> {
    let mut table = Table::new(
        "       key      shmid perms       size       cpid       lpid     nattch   uid   gid  cuid  cgid      \
         atime      dtime      ctime        rss       swap",
    )?;
    for (id, segment, resident) in segments::all() {
        let figures =
            [segment.size, segment.creator.into(), segment.last_user.into(), segment.attachments];
        let more = [segment.attached_at, segment.detached_at, segment.changed_at, resident, 0];
        table.add(id, segment.permissions, &figures, &more)?;
    }
    table.finish()
}
