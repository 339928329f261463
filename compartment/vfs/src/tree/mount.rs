//! Where file systems are attached.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Mutex, Result};

use super::file_system::FileSystem;
use super::initial::{SystemFiles, mount_system};
use super::{Capacity, Dentry, Location, View};
use crate::MountFlags;
use crate::bytes::Bytes;
use crate::node::{Allowance, Node};

pub(crate) struct Mount {
    pub id: u32,
    pub file_system: Arc<FileSystem>,
    pub root: Arc<Dentry>,
    /// `None` for the first mount of a table, and for the one that anonymous files are in.
    pub covers: Option<Location>,
    pub flags: MountFlags,
    /// Its file system was mounted somewhere else first.
    pub is_bound: bool,
}

static NEXT_ID: AtomicU32 = AtomicU32::new(1);

impl Mount {
    pub fn new(
        file_system: FileSystem,
        root: Arc<Node>,
        covers: Option<Location>,
        flags: MountFlags,
    ) -> Arc<Self> {
        let (id, root) = (NEXT_ID.fetch_add(1, Relaxed), Dentry::new(None, Bytes::EMPTY, root));
        Arc::new(Self {
            id,
            file_system: Arc::new(file_system),
            root,
            covers,
            flags,
            is_bound: false,
        })
    }

    /// Shows `top` in one more place.
    pub fn bound(top: &Location, at: Location, flags: MountFlags) -> Arc<Self> {
        let (id, file_system) = (NEXT_ID.fetch_add(1, Relaxed), top.mount.file_system.clone());
        let (root, covers) = (top.dentry.clone(), Some(at));
        Arc::new(Self { id, file_system, root, covers, flags, is_bound: true })
    }

    pub fn top(self: &Arc<Self>) -> Location {
        Location { mount: self.clone(), dentry: self.root.clone() }
    }

    fn options(&self) -> String {
        let mut options =
            String::from(if self.flags.contains(MountFlags::RDONLY) { "ro" } else { "rw" });
        let names = [
            (MountFlags::NOSUID, ",nosuid"),
            (MountFlags::NODEV, ",nodev"),
            (MountFlags::NOEXEC, ",noexec"),
        ];
        options.extend(
            names.iter().filter(|(flag, _)| self.flags.contains(*flag)).map(|(_, name)| *name),
        );
        options + ",relatime"
    }

    fn source(&self) -> Vec<u8> {
        let served = self.file_system.connection().map(|it| it.terms.source.as_str());
        escape(served.unwrap_or(self.file_system.type_name()).as_bytes())
    }

    /// Those of its file system.
    fn further_options(&self) -> String {
        if let Some(connection) = self.file_system.connection() {
            return connection.terms.options.clone();
        }
        let size = self.file_system.quota().map(|quota| quota.capacity().total >> 10);
        size.map(|size| format!(",size={size}k")).unwrap_or_default()
    }
}

impl Location {
    /// The same place, through a mount that has no flags and that nothing is mounted on.
    pub(super) fn unrestricted(&self) -> Self {
        let Mount { id, file_system, root, .. } = &*self.mount;
        let (file_system, root) = (file_system.clone(), root.clone());
        let (covers, flags) = (None, MountFlags::empty());
        let mount = Mount { id: *id, file_system, root, covers, flags, is_bound: true };
        Self { mount: Arc::new(mount), dentry: self.dentry.clone() }
    }
}

pub(crate) struct MountTable {
    /// A mount comes after the one that it covers a part of.
    mounts: Mutex<Vec<Arc<Mount>>>,
    pub capacity: fn() -> Capacity,
    pub allowance: Allowance,
    /// Until `/sys` has been mounted. Locked before the directories and the mounts.
    system: Mutex<Option<fn() -> SystemFiles>>,
}

impl MountTable {
    pub fn new(
        root: Arc<Mount>,
        capacity: fn() -> Capacity,
        system: Option<fn() -> SystemFiles>,
    ) -> Arc<Self> {
        let mut mounts = Vec::with_capacity(4);
        mounts.push(root);
        let (mounts, system) = (Mutex::new(mounts), Mutex::new(system));
        Arc::new(Self { mounts, capacity, allowance: Allowance::default(), system })
    }

    pub fn add(&self, mount: Arc<Mount>) {
        mount.covers.iter().for_each(|at| at.dentry.mark_mounted_on());
        self.mounts.lock().push(mount);
    }

    /// The caller holds it once. With `detaches`, what is mounted beneath it goes too.
    pub fn remove(&self, mount: &Arc<Mount>, detaches: bool) -> Result<()> {
        let mut mounts = self.mounts.lock();
        if !mounts.iter().any(|other| Arc::ptr_eq(other, mount)) {
            return Err(Errno::EINVAL);
        }
        if !detaches && Arc::strong_count(mount) > 2 {
            return Err(Errno::EBUSY);
        }
        let goes = |other: &mut Arc<Mount>| {
            let mut outwards =
                core::iter::successors(Some(&*other), |it| Some(&it.covers.as_ref()?.mount));
            outwards.any(|it| Arc::ptr_eq(it, mount))
        };
        let gone: Vec<_> = mounts.extract_if(.., goes).collect();
        gone.iter().flat_map(|mount| &mount.covers).for_each(|at| at.dentry.mark_uncovered());
        drop(mounts);
        Ok(())
    }

    /// Leaves only the first mount. Returns all that there were.
    pub fn clear(&self) -> Vec<Arc<Mount>> {
        *self.system.lock() = None;
        let mut mounts = self.mounts.lock();
        let all = mounts.clone();
        mounts.truncate(1);
        all.iter().flat_map(|mount| &mount.covers).for_each(|at| at.dentry.mark_uncovered());
        all
    }

    pub fn all(&self) -> Vec<Arc<Mount>> {
        self.mounts.lock().clone()
    }

    pub fn top(&self) -> Location {
        self.mounts.lock()[0].top()
    }

    /// Moves to the root of whatever is mounted there.
    #[inline(never)]
    pub fn cross(&self, at: &mut Location) {
        if !self.cross_existing(at) && at.dentry.is_mounted_on() {
            self.add_system();
            self.cross_existing(at);
        }
    }

    fn cross_existing(&self, at: &mut Location) -> bool {
        let mut has_moved = false;
        for mount in self.mounts.lock().iter() {
            if mount.covers.as_ref() == Some(at) {
                (*at, has_moved) = (mount.top(), true);
            }
        }
        has_moved
    }

    /// If memory is short, the next walk that gets there tries again.
    #[cold]
    fn add_system(&self) {
        self.system.lock().take_if(|files| mount_system(self, files()).is_ok());
    }
}

impl View {
    /// The text of `/proc/PID/mounts`.
    pub fn print_mounts(&self) -> Result<Vec<u8>> {
        self.print_each_mount(|mount, path| {
            let name = escape(mount.file_system.type_name().as_bytes());
            let end = format!(" {}{} 0 0\n", mount.options(), mount.further_options());
            [&mount.source()[..], b" ", path, b" ", &name, end.as_bytes()].concat()
        })
    }

    /// The text of `/proc/PID/mountinfo`.
    pub fn print_mountinfo(&self) -> Result<Vec<u8>> {
        self.print_each_mount(|mount, path| {
            let parent = mount.covers.as_ref().map_or(mount.id, Location::mount_id);
            let (name, device) = (mount.file_system.type_name(), mount.file_system.device);
            let start = format!("{} {parent} {}:{} / ", mount.id, device.major, device.minor);
            let (options, end) =
                (format!(" {} - ", mount.options()), format!(" rw{}\n", mount.further_options()));
            let (name, source) = (escape(name.as_bytes()), mount.source());
            [start.as_bytes(), path, options.as_bytes(), &name, b" ", &source, end.as_bytes()]
                .concat()
        })
    }

    /// Leaves out the mounts that lie outside the root.
    fn print_each_mount(&self, line: impl Fn(&Mount, &[u8]) -> Vec<u8>) -> Result<Vec<u8>> {
        self.mounts.add_system();
        // Filling `/dev` mounts what is beneath it.
        self.mounts
            .all()
            .iter()
            .filter(|mount| mount.file_system.connection().is_none())
            .for_each(|mount| drop(mount.top().lock_directory()));
        let (mounts, root) = (self.mounts.all(), self.root());
        let mut text = Vec::new();
        for mount in mounts {
            if let (path, true) = mount.top().path_from(&root)? {
                text.extend(line(&mount, &escape(&path)));
            }
        }
        Ok(text)
    }
}

/// As getmntent(3) expects.
fn escape(path: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in path {
        match byte {
            b' ' | b'\t' | b'\n' | b'\\' => escaped.extend(format!("\\{byte:03o}").bytes()),
            _ => escaped.push(byte),
        }
    }
    escaped
}
