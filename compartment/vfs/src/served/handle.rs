//! An open file or directory of a served file system.

use alloc::sync::Arc;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::fuse::{
    Allocate, DATA_ONLY, Flush, Open, Opened, Operation, Release, Synchronise,
};
use bulkhead_base::{Errno, Mutex, Result, UserAddress};
use linux_raw_sys::general::SIGXFSZ;
use linux_raw_sys::ioctl::FIONREAD;

use super::connection::or_if_missing;
use super::mirror::Mirror;
use super::transfer::Tap;
use super::{Message, Served};
use crate::node::Node;
use crate::{
    Access, AllocateMode, Backing, Caller, DirectoryEntry, FileOperations, Location, OpenFile,
    OpenFlags, Request, Seeking, Sink, Source, Status,
};

pub(crate) struct Handle {
    pub(super) tap: Tap,
    pub(super) flags: OpenFlags,
    /// A server may do without opening.
    needs_release: bool,
    /// Once it has been mapped.
    pub(super) mirror: Mutex<Option<Arc<Mutex<Mirror>>>>,
}

impl Handle {
    pub(super) fn flags_to_send(flags: OpenFlags) -> OpenFlags {
        let ours = OpenFlags::CREAT | OpenFlags::EXCL | OpenFlags::NOCTTY | OpenFlags::TRUNC;
        flags - ours - OpenFlags::CLOEXEC - OpenFlags::NOFOLLOW - OpenFlags::ASYNC
    }

    pub fn open(node: &Arc<Node>, flags: OpenFlags) -> Result<Self> {
        let served = node.served().ok_or(Errno::EINVAL)?;
        let operation =
            if node.is_directory() { Operation::OpenDirectory } else { Operation::Open };
        let open = Open { flags: Self::flags_to_send(flags).bits(), unused: 0 };
        let opened = served.connection.ask::<Opened>(served.message(operation).with(&open));
        let opened = opened.map_err(|errno| {
            if errno == Errno::ENOENT && !served.connection.terms.is_program {
                Errno::ESTALE
            } else {
                errno
            }
        });
        let handle =
            Self::adopt(node, or_if_missing(opened.map(|it| Some(it.handle)), Ok(None))?, flags);
        node.catch_up().and(Ok(handle))
    }

    pub(super) fn adopt(node: &Arc<Node>, number: Option<u64>, flags: OpenFlags) -> Self {
        let identity = node.served().map_or(0, |served| served.connection.next_serial());
        let tap = Tap { node: node.clone(), number: number.unwrap_or(0), identity };
        Handle { tap, flags, needs_release: number.is_some(), mirror: Mutex::new(None) }
    }

    pub fn number(&self) -> u64 {
        self.tap.number
    }

    pub(super) fn served(&self) -> Result<&Served> {
        self.tap.served()
    }

    pub fn size(&self) -> Result<u64> {
        self.tap.node.refresh_size(self.number())
    }

    pub fn read_at(&self, offset: u64, flags: OpenFlags, sink: &mut Sink) -> Result<()> {
        if let Some(mirror) = self.tap.node.mirror() {
            let mut mirror = mirror.lock();
            mirror.catch_up()?;
            mirror.write_back(offset..offset.saturating_add(sink.remaining() as u64))?;
        }
        self.tap.read(offset, flags, sink)
    }

    pub fn next_data_or_hole(&self, offset: u64, whence: u32) -> Result<u64> {
        self.tap
            .node
            .mirror()
            .map_or(Ok(()), |mirror| mirror.lock().write_back(offset..u64::MAX))?;
        self.tap.seek(offset, whence, self.size()?)
    }

    pub fn allocate(&self, caller: &Caller, range: Range<u64>, mode: AllocateMode) -> Result<()> {
        let (served, node) = (self.served()?, &self.tap.node);
        if !mode.contains(AllocateMode::KEEP_SIZE) && range.end > self.size()? {
            caller.check_file_size(range.end)?;
        }
        node.drop_served_privileges(&caller.credentials)?;
        let (handle, offset, length) = (self.number(), range.start, range.end - range.start);
        let allocate = Allocate { handle, offset, length, mode: mode.bits(), unused: 0 };
        let mirror = node.mirror();
        let mut mirror = mirror.as_ref().map(|mirror| mirror.lock());
        mirror.as_mut().map_or(Ok(()), |mirror| mirror.write_back(range))?;
        let result = served.connection.ask(served.message(Operation::Allocate).with(&allocate));
        served.note_change();
        served.expire();
        mirror.as_mut().map_or(Ok(()), |mirror| mirror.catch_up())?;
        or_if_missing(result, Err(Errno::EOPNOTSUPP))
    }

    pub fn synchronise(&self, is_data_only: bool) -> Result<()> {
        let (served, node) = (self.served()?, &self.tap.node);
        let operation = match node.is_directory() {
            true => Operation::SynchroniseDirectory,
            false => Operation::Synchronise,
        };
        let flags = if is_data_only { DATA_ONLY } else { 0 };
        let question = Synchronise { handle: self.number(), flags, unused: 0 };
        or_if_missing(served.connection.ask(served.message(operation).with(&question)), Ok(()))
    }

    /// Programs may hold data back until they hear of a `close`.
    fn flush(&self) -> Option<Message<'static, 'static>> {
        let served = self.served().ok().filter(|served| served.connection.terms.is_program)?;
        let flush = Flush { handle: self.number(), ..Flush::default() };
        self.flags
            .access()
            .contains(Access::WRITE)
            .then(|| served.message(Operation::Flush).with(&flush))
    }
}

impl FileOperations for Handle {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        if self.tap.node.is_directory() {
            return Err(Errno::EISDIR);
        }
        self.read_at(request.offset, request.file.flags(), sink)
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        if source.remaining() == 0 {
            return Ok(());
        }
        let (served, caller, mut flags) = (self.served()?, request.caller, request.file.flags());
        flags.set(OpenFlags::APPEND, request.append);
        self.tap.node.drop_served_privileges(&caller.credentials)?;
        let turn = served.mirror.lock();
        if request.append {
            request.offset = self.size()?;
        }
        let room = caller.owner.file_size_limit().saturating_sub(request.offset);
        if room == 0 {
            caller.owner.raise(SIGXFSZ);
            return Err(Errno::EFBIG);
        }
        source.limit_to(room.try_into().unwrap_or(usize::MAX));
        let result = match turn.upgrade() {
            Some(mirror) => mirror.lock().write_through(&self.tap, request.offset, flags, source),
            None => self.tap.write(request.offset, flags, source),
        };
        drop(turn);
        if source.done() != 0 {
            served.size.fetch_max(request.offset + source.done() as u64, Relaxed);
        }
        if request.is_synchronous || flags.contains(OpenFlags::DSYNC) {
            let is_data_only = !request.is_synchronous && !flags.contains(OpenFlags::SYNC);
            self.synchronise(is_data_only).inspect_err(|_| source.abandon())?;
        }
        result
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }

    fn linger(&self, _: &Caller) -> Result<()> {
        let flush = |message| self.served()?.connection.ask(message);
        or_if_missing(self.flush().map_or(Ok(()), flush), Ok(()))
    }

    fn ioctl(&self, request: &Request, command: u32, argument: UserAddress) -> Result<usize> {
        if command != FIONREAD || self.tap.node.is_directory() {
            return Err(Errno::ENOTTY);
        }
        let unread = self.size()?.wrapping_sub(request.file.position());
        argument.cast().write(&(unread as i32)).map(|()| 0)
    }

    fn list(
        &self,
        request: &Request,
        emit: &mut dyn FnMut(u64, DirectoryEntry) -> bool,
    ) -> Result<()> {
        if !self.tap.node.is_directory() {
            return Err(Errno::ENOTDIR);
        }
        // The position after an entry is the server's to choose.
        self.list_from(request.offset, &mut |next, entry| emit(next.wrapping_sub(1), entry))
    }

    fn backing(&self, _: &OpenFile, _: bool) -> Result<Backing> {
        self.mapped_pages().map(Backing::Pages)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(mirror) = self.mirror.get_mut().take() {
            mirror.lock().part_with(&self.tap);
        }
        let (Ok(served), true) = (self.served(), self.needs_release) else { return };
        let (connection, node) = (&served.connection, &self.tap.node);
        self.flush().into_iter().for_each(|flush| connection.service.post(flush));
        let operation =
            if node.is_directory() { Operation::ReleaseDirectory } else { Operation::Release };
        let flags = Self::flags_to_send(self.flags).bits();
        let message = served.message(operation).with(&Release {
            handle: self.number(),
            flags,
            ..Release::default()
        });
        // Whoever hears next that the file is closed must find it unlocked.
        match node.has_locks.load(Relaxed) {
            true => _ = connection.insist(message),
            false => connection.service.post(message),
        }
    }
}

impl OpenFile {
    #[inline]
    pub(crate) fn handle(&self) -> Option<&Handle> {
        self.node().served().and_then(|_| self.operations_as())
    }

    /// As `fsync`. Only what a server keeps can be made durable.
    pub fn synchronise(&self, is_data_only: bool) -> Result<()> {
        self.write_back(0..u64::MAX).and_then(|()| self.make_durable(is_data_only))
    }

    /// As `synchronise`, but for what mappings have stored.
    pub fn make_durable(&self, is_data_only: bool) -> Result<()> {
        self.handle().map_or(Ok(()), |handle| handle.synchronise(is_data_only))
    }

    /// As [`Location::current_status`].
    #[inline]
    pub fn current_status(&self) -> Result<Status> {
        if let Some(handle) = self.handle().filter(|_| !self.node().is_directory()) {
            self.node().refresh(Some(handle.number()))?;
            self.node().catch_up()?;
            return Ok(self.status());
        }
        self.location().current_status()
    }
}

impl Location {
    /// Asks the file's server, if it has one, where [`status`](Self::status) gives what was last heard.
    #[inline]
    pub fn current_status(&self) -> Result<Status> {
        if self.node().served().is_some() {
            self.node().refresh(None)?;
            self.node().catch_up()?;
        }
        Ok(self.status())
    }
}
