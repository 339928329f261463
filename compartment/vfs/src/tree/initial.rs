//! The tree that a compartment starts with. This lies on the path of every start, so `/dev`, `/sys` and
//! the files in `/etc` are made only when a program first looks there.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::Tmpfs;
use bulkhead_base::{Errno, Result};
use bulkhead_image::{Image, InodeNumber};
use linux_raw_sys::general::{S_IFCHR, S_IFDIR, S_IFLNK, S_IFREG};

use super::file_system::{FileSystem, ImageNumber, Kind};
use super::mount::{Mount, MountTable};
use super::{Capacity, Dentry, Entry, Location, LockedDirectory, Synthetic, View};
use super::{mount_point, tmpfs};
use crate::MountFlags;
use crate::bytes::Bytes;
use crate::file::DEVICES;
use crate::node::{Body, Contents, Ownership, Populate};
use crate::served::{Attachment, Connection, Service, Terms};

/// The files in `/etc` that each start makes anew.
pub const GENERATED_FILES: [&[u8]; 3] = [b"hosts", b"hostname", b"resolv.conf"];

/// It is marked as a mount point from the first, and mounted on when a walk reaches it.
pub(super) const SYSTEM_FOLDER: &[u8] = b"sys";

const DEFAULT_SHM_SIZE: u64 = 64 << 20;
pub(super) const DATA_ONLY: MountFlags =
    MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

/// What the generated files say of a network.
pub struct NetworkFiles {
    /// What the host name stands for. One may be empty.
    pub addresses: [String; 2],
    /// All of `resolv.conf`.
    pub resolver: String,
}

/// What `/sys` holds.
pub struct SystemFiles {
    pub folders: Vec<(&'static [u8], Arc<dyn Synthetic>)>,
    pub control_group: Arc<dyn Synthetic>,
}

/// What is at `/dev/shm`.
pub enum SharedFolder {
    /// Of this size in bytes, or with zero of 64 MiB.
    Own(u64),
    /// Another container's.
    Bound(Location),
}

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
    mounts.add(mount_dev(mount_point(&mut top, b"dev")?, mounts.clone(), setup.shm));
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
    mounts.add(mount_dev(at(b"/dev")?, mounts.clone(), setup.shm));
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

pub(super) fn mount_system(mounts: &MountTable, files: SystemFiles) -> Result<()> {
    let top = mounts.top();
    let dentry = top.lock_directory()?.lookup(SYSTEM_FOLDER)?;
    let Some(dentry) = dentry.filter(|dentry| dentry.is_mounted_on()) else { return Ok(()) };
    mount_system_at(mounts, top.with(dentry), files)
}

/// The way to the control group is through stored folders, since only those can be mounted on.
fn mount_system_at(mounts: &MountTable, at: Location, files: SystemFiles) -> Result<()> {
    let (file_system, flags) = (FileSystem::new(Kind::System), DATA_ONLY | MountFlags::RDONLY);
    let root = file_system.new_node(S_IFDIR | 0o555, Ownership::ROOT, Body::empty_directory());
    let system = Mount::new(file_system, root, Some(at), flags);
    let root = system.top();
    let mut directory = root.lock_directory()?;
    for (name, contents) in files.folders {
        directory.count_subdirectories(1);
        let folder = add(&mut directory, name, S_IFDIR | 0o555, Body::Synthetic(contents))?;
        // As for any synthetic folder: its subdirectories have not been counted.
        folder.node.change_links(|_| Some(1));
    }
    let holder = root.with(add_directory(&mut directory, b"fs", 0o755)?);
    let at = holder.with(add_directory(&mut holder.lock_directory()?, b"cgroup", 0o555)?);
    let group = Entry::Directory(files.control_group).into_node(1, (0, 0));
    mounts.add(system);
    mounts.add(Mount::new(FileSystem::new(Kind::ControlGroup), group, Some(at), flags));
    Ok(())
}

fn mount_dev(at: Location, mounts: Arc<MountTable>, shm: SharedFolder) -> Arc<Mount> {
    let file_system = FileSystem::new(Kind::Tmpfs(None));
    let root = file_system.new_node(S_IFDIR | 0o755, Ownership::ROOT, Body::empty_directory());
    // For `pts` and `shm`, since `stat` does not populate.
    root.change_links(|links| Some(links + 2));
    let mount = Mount::new(file_system, root, Some(at), MountFlags::NOSUID);
    populate_later(&mount.root, Box::new(move |dev| populate_dev(dev, &mounts, shm)));
    mount
}

fn populate_later(directory: &Dentry, populate: Populate) {
    if let Body::Directory(table) = &directory.node.body {
        table.lock().populate = Some(populate);
    }
}

fn populate_dev(dev: &mut LockedDirectory, mounts: &MountTable, shm: SharedFolder) -> Result<()> {
    const LINKS: [(&[u8], &[u8]); 4] = [
        (b"fd", b"/proc/self/fd"),
        (b"stdin", b"/proc/self/fd/0"),
        (b"stdout", b"/proc/self/fd/1"),
        (b"stderr", b"/proc/self/fd/2"),
    ];
    for (name, device) in DEVICES {
        add(dev, name, S_IFCHR | 0o666, Body::Device(device))?;
    }
    for (name, target) in LINKS {
        add(dev, name, S_IFLNK | 0o777, Body::Symlink(Bytes::Static(target)))?;
    }
    add(dev, b"pts", S_IFDIR | 0o755, Body::empty_directory())?;
    let at = dev.location.with(add(dev, b"shm", S_IFDIR | 0o1777, Body::empty_directory())?);
    mounts.add(match shm {
        SharedFolder::Own(size) => {
            let size = if size == 0 { DEFAULT_SHM_SIZE } else { size };
            let options = Tmpfs { size, mode: 0o1777, flags: DATA_ONLY.bits(), uid: 0, gid: 0 };
            tmpfs::new_mount(at, &options)
        }
        SharedFolder::Bound(folder) => Mount::bound(&folder, at, folder.mount_flags()),
    });
    Ok(())
}

fn populate_etc(
    etc: &mut LockedDirectory,
    host_name: &[u8],
    network: Option<NetworkFiles>,
) -> Result<()> {
    const LOOPBACK: &[u8] = b"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
    let (addresses, resolver) = match &network {
        Some(network) => (network.addresses.each_ref().map(String::as_str), &*network.resolver),
        None => (["127.0.1.1", ""], ""),
    };
    let mut hosts = LOOPBACK.to_vec();
    for address in addresses.into_iter().filter(|address| !address.is_empty()) {
        hosts.extend([address.as_bytes(), b"\t", host_name, b"\n"].concat());
    }
    let texts = [&hosts, &[host_name, b"\n"].concat(), resolver.as_bytes()].map(Bytes::copy);
    for (name, text) in GENERATED_FILES.into_iter().zip(texts) {
        match add(etc, name, S_IFREG | 0o644, Body::Regular(Contents::fixed(text, None))) {
            // The image has a directory of that name, which stays.
            Ok(_) | Err(Errno::ENOTEMPTY) => {}
            Err(errno) => return Err(errno),
        }
    }
    if etc.lookup(b"mtab")?.is_none() {
        add(etc, b"mtab", S_IFLNK | 0o777, Body::Symlink(Bytes::Static(b"/proc/mounts")))?;
    }
    Ok(())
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
