//! The tree that a compartment starts with. This lies on the path of every start, so `/dev`, `/sys` and
//! the files in `/etc` are made only when a program first looks there.

mod dev;
mod etc;
mod system;

use alloc::boxed::Box;
use alloc::sync::Arc;

use bulkhead_abi::launch::Tmpfs;
use bulkhead_base::{Errno, Result};
use bulkhead_image::{Image, InodeNumber};
use linux_raw_sys::general::S_IFDIR;

pub use self::dev::SharedFolder;
use self::dev::mount_dev;
use self::etc::populate_etc;
pub use self::etc::{GENERATED_FILES, NetworkFiles};
pub use self::system::SystemFiles;
pub(super) use self::system::mount_system;
use self::system::mount_system_at;
use super::file_system::{FileSystem, ImageNumber, Kind};
use super::mount::{Mount, MountTable};
use super::{Capacity, Dentry, Entry, Location, LockedDirectory, Synthetic, View};
use super::{mount_point, tmpfs};
use crate::MountFlags;
use crate::bytes::Bytes;
use crate::node::{Body, Ownership, Populate};
use crate::served::{Attachment, Connection, Service, Terms};

/// It is marked as a mount point from the first, and mounted on when a walk reaches it.
pub(super) const SYSTEM_FOLDER: &[u8] = b"sys";

pub(super) const DATA_ONLY: MountFlags =
    MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

pub struct Setup<'a> {
    pub image: &'static [u8],
    pub image_number: ImageNumber,
    /// A second image, to be mounted read-only at `/var/task`.
    pub code: Option<&'static [u8]>,
    pub proc: Arc<dyn Synthetic>,
    pub system: Option<fn() -> SystemFiles>,
    pub host_name: &'a [u8],
    /// Asked by `statfs`. Files share the compartment's memory with its programs.
    pub capacity: fn() -> Capacity,
    pub network: Option<NetworkFiles>,
    /// Of the root file system alone.
    pub read_only: bool,
    pub shm: SharedFolder,
    /// Each with an absolute path, in any order. A missing mount point is made.
    pub tmpfs: &'a [(&'a [u8], Tmpfs)],
}

/// Fails with `EIO` if an image is corrupt. Any other error is that of a mount point.
pub fn initial_view(setup: Setup) -> Result<View> {
    let image = Image::open(setup.image).map_err(|_| Errno::EIO)?;
    let file_system = FileSystem::of_image(Kind::Overlay(image), setup.image_number);
    let root_node = file_system.image_node(InodeNumber::ROOT)?;
    let flags = if setup.read_only { MountFlags::RDONLY } else { MountFlags::empty() };
    let mounts = MountTable::new(
        Mount::new(file_system, root_node, None, flags),
        setup.capacity,
        setup.system,
    );
    let root = mounts.top();

    let mut top = root.lock_directory()?;
    if top.table.get_lower(b"tmp").is_none() {
        add_directory(&mut top, b"tmp", 0o1777)?;
    }
    if setup.system.is_some() && top.table.get_lower(SYSTEM_FOLDER).is_none() {
        add_directory(&mut top, SYSTEM_FOLDER, 0o555)?.mark_mounted_on();
    }
    let etc = match top.lookup(b"etc")? {
        Some(etc) => etc,
        None => add_directory(&mut top, b"etc", 0o755)?,
    };
    mounts.add(mount_proc(mount_point(&mut top, b"proc")?, setup.proc));
    mounts.add(mount_dev(mount_point(&mut top, b"dev")?, mounts.clone(), setup.shm)?);
    drop(top);

    let mut etc = root.with(etc);
    let view = View::new(mounts, root);
    if !setup.tmpfs.is_empty() {
        tmpfs::mount_all(&view, setup.tmpfs)?;
        view.mounts.cross(&mut etc);
    }
    if let Some(code) = setup.code {
        mount_code(&view, code)?;
    }
    let (host_name, network) = (Bytes::copy(setup.host_name), setup.network);
    // GAP: an image whose `/etc` is a symbolic link keeps its own versions of the files.
    populate_later(&etc.dentry, Box::new(move |etc| populate_etc(etc, &host_name, network)));
    Ok(view)
}

/// As [`initial_view`], with a server's files for the root. Its `/etc` is left as it is, and the
/// setup's images and its `tmpfs` play no part.
#[cold]
pub fn served_view(setup: Setup, service: Arc<dyn Service>, terms: Terms) -> Result<View> {
    let connection = Arc::new(Connection::new(service, terms));
    let (root, kind) = (connection.find_root()?, Kind::Served(Attachment(connection)));
    let flags = if setup.read_only { MountFlags::RDONLY } else { MountFlags::empty() };
    let root = Mount::new(FileSystem::new(kind), root, None, flags);
    let view = View::new(MountTable::new(root.clone(), setup.capacity, None), root.top());
    let (mounts, at) = (&view.mounts, |path: &[u8]| mount_point::find_or_make(&view, path));
    mounts.add(mount_proc(at(b"/proc")?, setup.proc));
    mounts.add(mount_dev(at(b"/dev")?, mounts.clone(), setup.shm)?);
    if let Some(files) = setup.system {
        mount_system_at(mounts, at(b"/sys")?, files())?;
    }
    Ok(view)
}

fn mount_point(top: &mut LockedDirectory, name: &'static [u8]) -> Result<Location> {
    let dentry = match top.lookup(name)? {
        Some(dentry) if dentry.node.is_directory() => dentry,
        _ => add_directory(top, name, 0o755)?,
    };
    Ok(top.location.with(dentry))
}

#[cold]
fn mount_code(view: &View, code: &'static [u8]) -> Result<()> {
    let image = Image::open(code).map_err(|_| Errno::EIO)?;
    let file_system = FileSystem::of_image(Kind::Code(image), ImageNumber::CODE);
    let root = file_system.image_node(InodeNumber::ROOT)?;
    let at = mount_point::find_or_make(view, b"/var/task")?;
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    view.mounts.add(Mount::new(file_system, root, Some(at), flags));
    Ok(())
}

fn mount_proc(at: Location, contents: Arc<dyn Synthetic>) -> Arc<Mount> {
    let root = Entry::Directory(contents).into_node(1, (0, 0));
    Mount::new(FileSystem::new(Kind::Proc), root, Some(at), DATA_ONLY)
}

fn populate_later(directory: &Dentry, populate: Populate) {
    if let Body::Directory(table) = &directory.node.body {
        table.lock().populate = Some(populate);
    }
}

pub(super) fn add_directory(
    parent: &mut LockedDirectory,
    name: &'static [u8],
    permissions: u32,
) -> Result<Arc<Dentry>> {
    parent.count_subdirectories(1);
    add(parent, name, S_IFDIR | permissions, Body::empty_directory())
}

/// Replaces what the image has under that name. Every start does so, and it counts as no change.
fn add(
    parent: &mut LockedDirectory,
    name: &'static [u8],
    mode: u32,
    body: Body,
) -> Result<Arc<Dentry>> {
    let replaced = parent.lookup(name)?;
    parent.table.reserve()?;
    replaced.map_or(Ok(()), |replaced| parent.retire(&replaced))?;
    let node = parent.location.mount.file_system.new_node(mode, Ownership::ROOT, body);
    node.times.set_pristine(true);
    Ok(parent.attach(Bytes::Static(name), node))
}
