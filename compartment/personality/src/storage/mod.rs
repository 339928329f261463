//! The folders, the volumes and the disk that the compartment is granted.

mod folder;
mod volume;

use alloc::boxed::Box;
use alloc::collections::btree_map::{BTreeMap, Entry};
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::channel::SessionEntry;
use bulkhead_abi::features;
use bulkhead_abi::launch::{NoticeKind, Tmpfs};
use bulkhead_abi::storage::{DISK, FOLDER, Mount, MountFlags, VOLUME};
use bulkhead_base::container::is_pod;
use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Container, Credentials, Deadline, Errno, Mutex, Result, Sleeper, clock};
use bulkhead_disk::{Disk, Session};
use bulkhead_process::founder;
use bulkhead_task::session_entries;
use bulkhead_vfs::{
    Location, OVERFLOW, Overflow, Scope, Service, Setup, Terms, View, initial_view, names,
    served_view,
};

use self::folder::Folder;
pub use self::folder::note_new_job;
use self::volume::Volume;
use crate::host::{FIRST_SESSION, TABLE};
use crate::launch::Surroundings;

static HAS_MOUNTS: AtomicBool = AtomicBool::new(false);
/// In a pod, by session. Its containers see the same files there, so locks, mappings and sockets work.
static SHARED: Mutex<BTreeMap<u32, Location>> = Mutex::new(BTreeMap::new());

pub fn has_mounts() -> bool {
    HAS_MOUNTS.load(Relaxed)
}

pub fn find_entry(session: u32) -> Option<SessionEntry> {
    session_entries(&TABLE).find(|entry| entry.session == u64::from(session))
}

/// It looks for itself, since the event thread may be the one that waits, or be waiting for this one.
fn await_entry(deadline: Deadline, is_it: impl Fn(&SessionEntry) -> bool) -> Option<SessionEntry> {
    const PAUSES: (u64, u64) = (100_000, 10_000_000);
    let (sleeper, mut pause) = (Sleeper::default(), PAUSES.0);
    loop {
        let found = session_entries(&TABLE).find(|entry| entry.session != 0 && is_it(entry));
        if found.is_some() || deadline.remaining() == 0 {
            return found;
        }
        let _ = sleeper.sleep_through_signals(Deadline::after(pause));
        pause = (2 * pause).min(PAUSES.1);
    }
}

pub fn offer_disk(size: u64) {
    if features::VOLUMES && size != 0 {
        OVERFLOW.set(Overflow { size, request: request_disk });
    }
}

fn request_disk(patience: u64) -> Option<Box<dyn Disk + Send>> {
    // A notice may find no room, and a grant no memory.
    const INTERVAL: u64 = clock::SECOND;
    let deadline = Deadline::after(patience);
    while deadline.remaining() != 0 {
        FIRST_SESSION.notify(NoticeKind::WantsDisk, &[]);
        let next = deadline.min(Deadline::after(INTERVAL));
        if let Some(entry) = await_entry(next, |entry| entry.name == DISK) {
            return Some(Box::new(Session::open(&PLATFORM.common, &entry).ok()?));
        }
    }
    None
}

impl Surroundings {
    /// The place of the mount that is to be the root, if one is.
    fn root_mount(&self) -> Option<usize> {
        self.mounts.iter().position(|(path, _)| names(path).next().is_none())
    }

    pub fn is_beneath_mount(&self, path: &[u8]) -> bool {
        self.mounts.iter().any(|(top, _)| names(path).take(names(top).count()).eq(names(top)))
    }
}

pub fn first_view(mut setup: Setup, surroundings: &Surroundings) -> Result<View> {
    let Some(index) = surroundings.root_mount() else { return initial_view(setup) };
    let mount = surroundings.mounts[index].1;
    let (service, terms) = connect(mount)?;
    setup.read_only |= mount.flags.contains(MountFlags::READ_ONLY);
    served_view(setup, service, terms)
}

enum Wanted<'a> {
    Granted(Mount),
    Tmpfs(&'a Tmpfs),
}

/// Outer ones first, so that none hides another. That goes for each tmpfs beneath one too.
pub fn mount_all(view: &View, surroundings: &Surroundings) -> Result<()> {
    let Surroundings { mounts, tmpfs, .. } = surroundings;
    if !(features::VOLUMES || features::FOLDERS) || mounts.is_empty() {
        return Ok(());
    }
    HAS_MOUNTS.store(true, Relaxed);
    let root = surroundings.root_mount();
    let granted = mounts
        .iter()
        .enumerate()
        .filter(|(index, _)| Some(*index) != root)
        .map(|(_, (path, it))| (path, Wanted::Granted(*it)));
    let late = tmpfs.iter().filter(|(path, _)| surroundings.is_beneath_mount(path));
    let mut all: Vec<_> = granted.chain(late.map(|(path, it)| (path, Wanted::Tmpfs(it)))).collect();
    all.sort_unstable_by_key(|(path, _)| names(path).count());
    all.into_iter().try_for_each(|(path, wanted)| {
        let mounted = match wanted {
            Wanted::Granted(granted) => mount(view, path, granted),
            Wanted::Tmpfs(options) => view.mount_tmpfs(path, options),
        };
        mounted.inspect_err(|_| name_failed_mount(path))
    })
}

/// An outcome has room only for the error.
#[cold]
fn name_failed_mount(path: &[u8]) {
    if Container::current().is_first() {
        let line = [b"bulkhead: the mount on ", path, b" has failed\n"].concat();
        crate::host::FIRST_SESSION.get().inspect(|session| session.try_say(&line));
    }
}

fn connect(mount: Mount) -> Result<(Arc<dyn Service>, Terms)> {
    let is_volume = mount.flags.contains(MountFlags::VOLUME);
    let is_it = |it: &SessionEntry| {
        [FOLDER, VOLUME].contains(&it.name) && it.session == u64::from(mount.session)
    };
    // The host ends the compartment if this is refused. A member's have come before it.
    let deadline = if Container::current().is_first() { Deadline::NEVER } else { Deadline(0) };
    let entry = await_entry(deadline, is_it).ok_or(Errno::ENOTCONN)?;
    let (service, source): (Arc<dyn Service>, _) = match is_volume {
        true if features::VOLUMES => (Arc::new(Volume::connect(&entry)?), "volume"),
        false if features::FOLDERS => (Arc::new(Folder::new(&entry)), "folder"),
        _ => return Err(Errno::ENODEV),
    };
    let (source, type_name) = (source.into(), format!("fuse.{source}"));
    Ok((service, Terms { source, type_name, is_coherent: is_volume, ..Terms::default() }))
}

fn top_of(mount: Mount) -> Result<Location> {
    let open = || connect(mount).and_then(|(service, terms)| Location::served_by(service, terms));
    if !is_pod() {
        return open();
    }
    Ok(match SHARED.lock().entry(mount.session) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(place) => place.insert(open()?).clone(),
    })
}

/// Lets go of the pod's folders that no container mounts any more.
pub fn forget_withdrawn() {
    let _withdrawn: Vec<_> =
        SHARED.lock().extract_if(.., |&session, _| find_entry(session).is_none()).collect();
}

fn mount(view: &View, path: &[u8], mount: Mount) -> Result<()> {
    use bulkhead_vfs::MountFlags as Options;
    let mut options = Options::empty();
    options.set(Options::RDONLY, mount.flags.contains(MountFlags::READ_ONLY));
    options.set(Options::NOSUID, mount.flags.contains(MountFlags::NO_SUID));
    options.set(Options::NOEXEC, mount.flags.contains(MountFlags::NO_EXEC));
    let top = view.mount_granted(path, &top_of(mount)?, options)?;
    if features::VOLUMES
        && mount.flags.contains(MountFlags::COPY)
        && top.next_child(view, 0, Scope::All)?.is_none()
    {
        let root = founder(view.copy(), Credentials::new(0, 0, Vec::new()));
        bulkhead_archive::copy_from_image(&root, path).map_err(|error| error.errno)?;
    }
    Ok(())
}
