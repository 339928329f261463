//! Reading a folder on the host. Links are recorded and never followed, and `.wh.` means nothing.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use bulkhead_image::build::{Attributes, Body, BuildError, NodeId};
use bulkhead_image::{Device, MAX_XATTR_VALUE, Timestamp};
use rustix::buffer::spare_capacity;
use rustix::fs::{FsWord, Mode, OFlags, PROC_SUPER_MAGIC};
use rustix::io::Errno;

use super::{Flattener, code_attributes};
use crate::archive::Metered;
use crate::disk::{self, Doing};
use crate::limits::MAX_DEPTH;
use crate::{EntryError, Error, Progress, Quoted};

const SYSFS_MAGIC: FsWord = 0x6265_6572;

impl Flattener<'_> {
    pub fn add_folder(&mut self, root: &Path, progress: &mut dyn Progress) -> Result<(), Error> {
        let root = fs::canonicalize(root).doing("open", root)?;
        let metadata = fs::metadata(&root).doing("open", &root)?;
        let attributes = self.attributes(NodeId::ROOT, &root, &metadata).doing("read", &root)?;
        self.tree.set_attributes(NodeId::ROOT, attributes).map_err(refuse(&root))?;

        let home = self.store.home();
        let home = fs::canonicalize(home).doing("open", home)?;
        let mut linked = HashMap::new();
        let mut pending = vec![(root, NodeId::ROOT, 0)];
        while let Some((folder, parent, depth)) = pending.pop() {
            if folder == home || is_kernel_view(&folder) {
                continue;
            }
            for path in disk::list_folder(&folder)? {
                if depth > MAX_DEPTH {
                    return Err(refuse(&path)(EntryError::TooDeep));
                }
                let name = path.file_name().unwrap_or_default().as_bytes();
                self.usage.add_entry(name.len());
                self.usage.check()?;

                let metadata = fs::symlink_metadata(&path).doing("read", &path)?;
                let identity = (metadata.dev(), metadata.ino());
                if let Some(&node) = linked.get(&identity) {
                    self.tree.link(parent, name, node).map_err(refuse(&path))?;
                    continue;
                }
                let attributes = self.attributes(parent, &path, &metadata).doing("read", &path)?;
                self.usage.add_xattrs(&attributes);
                let body = self.body(&path, &metadata, progress)?;
                let node = self.tree.create(parent, name, attributes, body);
                let node = node.map_err(refuse::<BuildError>(&path))?;
                if metadata.is_dir() {
                    pending.push((path, node, depth + 1));
                } else if metadata.nlink() > 1 {
                    linked.insert(identity, node);
                }
            }
        }
        Ok(())
    }

    pub(super) fn attributes(
        &self,
        parent: NodeId,
        path: &Path,
        metadata: &Metadata,
    ) -> io::Result<Attributes> {
        let mtime =
            Timestamp { seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() as u32 };
        if self.usage.is_code {
            let name = path.file_name().unwrap_or_default().as_bytes();
            return Ok(code_attributes(parent, name, metadata.mode(), mtime));
        }
        let (permissions, uid, gid) = (metadata.mode(), metadata.uid(), metadata.gid());
        Ok(Attributes { permissions, uid, gid, mtime, xattrs: xattrs(path)? })
    }

    pub(super) fn body(
        &mut self,
        path: &Path,
        metadata: &Metadata,
        progress: &mut dyn Progress,
    ) -> Result<Body, Error> {
        let (kind, rdev) = (metadata.file_type(), metadata.rdev());
        let device = Device { major: rustix::fs::major(rdev), minor: rustix::fs::minor(rdev) };
        Ok(if kind.is_file() {
            // It may have become a link or a FIFO since it was looked at.
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = rustix::fs::open(path, flags, Mode::empty()).doing("open", path)?;
            let source = Metered { source: File::from(file), progress };
            self.spool_file(source, metadata.len())?.map_err(explain_short).doing("read", path)?
        } else if kind.is_dir() {
            Body::Directory
        } else if kind.is_symlink() {
            let target = fs::read_link(path).doing("read", path)?.into_os_string().into_vec();
            self.usage.bytes += target.len();
            Body::Symlink(target)
        } else if kind.is_char_device() {
            Body::CharacterDevice(device)
        } else if kind.is_block_device() {
            Body::BlockDevice(device)
        } else if kind.is_fifo() {
            Body::Fifo
        } else {
            Body::Socket
        })
    }
}

pub(super) fn refuse<E: Into<EntryError>>(path: &Path) -> impl Fn(E) -> Error {
    |cause| Error::Entry { path: Quoted::path(path), cause: cause.into() }
}

fn explain_short(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("it shrank meanwhile; try again"),
        _ => error,
    }
}

/// A root folder that served as a chroot often still has `/proc` and `/sys` mounted.
fn is_kernel_view(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|fs| matches!(fs.f_type, PROC_SUPER_MAGIC | SYSFS_MAGIC))
}

fn xattrs(path: &Path) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut xattrs = BTreeMap::new();
    // Linux has the same limit for a list of names as for a value.
    let mut names = Vec::with_capacity(MAX_XATTR_VALUE);
    match rustix::fs::llistxattr(path, spare_capacity(&mut names)) {
        Ok(_) | Err(Errno::NOTSUP) => {}
        Err(error) => return Err(error.into()),
    }
    for name in names.split(|&byte| byte == 0) {
        // An SELinux label describes this host, not the image.
        if !matches!(name, b"" | b"security.selinux") {
            let mut value = Vec::with_capacity(MAX_XATTR_VALUE);
            rustix::fs::lgetxattr(path, name, spare_capacity(&mut value))?;
            value.shrink_to_fit();
            xattrs.insert(name.to_vec(), value);
        }
    }
    Ok(xattrs)
}
