//! An inotify instance as an open file.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Credentials, Errno, Mutex, Result, UserAddress, WaitQueue};
use linux_raw_sys::ioctl::FIONREAD;

use super::queue::Queue;
use super::{Changes, marks};
use crate::{
    Access, Events, FileOperations, Location, OpenFile, OpenFlags, Request, Seeking, Sink,
};

/// The user of each instance.
static USERS: Mutex<Vec<u32>> = Mutex::new(Vec::new());

pub struct Inotify {
    queue: Arc<Queue>,
    user: u32,
}

impl Inotify {
    /// For each user.
    pub const MAX_INSTANCES: usize = 128;
    /// For the compartment.
    pub const MAX_WATCHES: usize = 1 << 20;
    /// For each instance.
    pub const MAX_EVENTS: usize = 16384;

    pub fn open(who: &Credentials) -> Result<Arc<OpenFile>> {
        let (user, mut users) = (who.user.effective, USERS.lock());
        if users.iter().filter(|&&other| other == user).count() == Self::MAX_INSTANCES {
            return Err(Errno::EMFILE);
        }
        users.try_reserve(1)?;
        users.push(user);
        drop(users);
        let instance = Arc::new(Self { queue: Arc::default(), user });
        Ok(OpenFile::anonymous("anon_inode:inotify", instance, OpenFlags::RDONLY))
    }

    /// Returns the watch descriptor, which is the old one if the file is already watched.
    pub fn watch(&self, who: &Credentials, file: &Location, wanted: Changes) -> Result<i32> {
        if wanted.contains(Changes::ONLYDIR) && !file.node().is_directory() {
            return Err(Errno::ENOTDIR);
        }
        file.node().check_access(who, Access::READ)?;
        marks::watch(&self.queue, &file.dentry.node, wanted)
    }

    pub fn unwatch(&self, id: i32) -> Result<()> {
        let node = self.queue.watched(id).ok_or(Errno::EINVAL)?;
        marks::unwatch(&self.queue, &node);
        Ok(())
    }
}

impl FileOperations for Inotify {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        request.block_on(&self.queue.readable, || match self.queue.read(sink) {
            Err(_) if sink.done() != 0 => Ok(()),
            result => result,
        })
    }

    fn seeking(&self) -> Seeking {
        Seeking::Ignored
    }

    fn poll(&self) -> Events {
        if self.queue.is_empty() { Events::empty() } else { Events::READABLE }
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.queue.readable), None]
    }

    fn signal_queues(&self) -> [Option<&WaitQueue>; 2] {
        self.wait_queues()
    }

    fn ioctl(&self, _: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        if command != FIONREAD {
            return Err(Errno::ENOTTY);
        }
        argument.cast().write(&(self.queue.unread() as i32)).map(|()| 0)
    }
}

impl Drop for Inotify {
    fn drop(&mut self) {
        self.queue.take_watches().for_each(|node| marks::unwatch(&self.queue, &node));
        let mut users = USERS.lock();
        if let Some(index) = users.iter().position(|&user| user == self.user) {
            users.swap_remove(index);
        }
    }
}
