//! The extended attributes that pass between a root and a compartment: those that runc's containers
//! can set too. The others mean something to the host, as overlayfs's marks and SELinux's labels do.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use rustix::buffer::{SpareCapacity, spare_capacity};
use rustix::fs::{XattrFlags, getxattr, listxattr, removexattr, setxattr};
use rustix::io::Errno;

use crate::root::handle_path;

pub type Xattrs = BTreeMap<Vec<u8>, Vec<u8>>;

fn passes(name: &[u8]) -> bool {
    name.starts_with(b"user.")
        || matches!(
            name,
            b"security.capability" | b"system.posix_acl_access" | b"system.posix_acl_default"
        )
}

pub fn read(file: &File) -> io::Result<Xattrs> {
    let path = handle_path(file);
    let names = match fetch(|buffer| listxattr(&path, buffer)) {
        Err(Errno::NOTSUP) => Vec::new(),
        names => names?,
    };
    let names = names.split(|&byte| byte == 0).filter(|name| passes(name));
    names.map(|name| Ok((name.to_vec(), fetch(|buffer| getxattr(&path, name, buffer))?))).collect()
}

pub fn get(file: &File, name: &str) -> io::Result<Option<Vec<u8>>> {
    match fetch(|buffer| getxattr(handle_path(file), name, buffer)) {
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(None),
        value => Ok(Some(value?)),
    }
}

/// The file loses any that are not `wanted`, such as an access control list that it inherited.
pub fn replace(file: &File, wanted: &Xattrs) -> io::Result<()> {
    let (path, old) = (handle_path(file), read(file)?);
    for name in old.keys().filter(|name| !wanted.contains_key(*name)) {
        removexattr(&path, &name[..])?;
    }
    for (name, value) in wanted {
        if passes(name) && old.get(name) != Some(value) {
            setxattr(&path, &name[..], value, XattrFlags::empty())?;
        }
    }
    Ok(())
}

/// Linux has the same limit for a list of names as for a value.
fn fetch(call: impl Fn(SpareCapacity<u8>) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let mut bytes = Vec::with_capacity(64 << 10);
    call(spare_capacity(&mut bytes))?;
    bytes.shrink_to_fit();
    Ok(bytes)
}
