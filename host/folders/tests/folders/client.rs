//! The node's side of the protocol.

use std::path::Path;

use bulkhead_abi::fuse::{Operation as O, *};
use bulkhead_folders::Folder;
use rustix::io::{Errno, Result};
use zerocopy::{FromBytes, IntoBytes};

pub const READ_ONLY: u32 = libc::O_RDONLY as u32;
pub const READ_WRITE: u32 = libc::O_RDWR as u32;

/// It is the compartment's root.
pub struct Client(pub Folder);

pub fn message(operation: u32, node: u64, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let length = (size_of::<Request>() + body.len()) as u32;
    [Request { length, operation, node, serial: 7, ..Request::default() }.as_bytes(), &body]
        .concat()
}

pub fn parse<T: FromBytes>(bytes: Vec<u8>) -> T {
    T::read_from_bytes(&bytes).unwrap()
}

impl Client {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(Folder::open(path.as_ref(), false).unwrap())
    }

    pub fn call(&mut self, operation: O, node: u64, parts: &[&[u8]]) -> Result<Vec<u8>> {
        let mut reply = Vec::new();
        self.0.serve(&message(operation as u32, node, parts), &mut reply);
        let (header, rest) = Reply::read_from_prefix(&reply).unwrap();
        assert_eq!((header.length as usize, header.serial), (reply.len(), 7));
        if header.error == 0 {
            Ok(rest.into())
        } else {
            Err(Errno::from_raw_os_error(-header.error))
        }
    }

    pub fn named(&mut self, operation: O, node: u64, head: &[u8], name: &str) -> Result<Vec<u8>> {
        self.call(operation, node, &[head, name.as_bytes(), b"\0"])
    }

    pub fn lookup(&mut self, parent: u64, name: &str) -> Result<Entry> {
        self.named(O::Lookup, parent, b"", name).map(parse)
    }

    pub fn walk(&mut self, path: &str) -> u64 {
        path.split('/').fold(ROOT, |node, name| self.lookup(node, name).unwrap().node)
    }

    pub fn forget(&mut self, node: u64, count: u64) {
        let (one, forget) = (Count { count: 1, unused: 0 }, Forget { node, count });
        let mut reply = Vec::new();
        self.0
            .serve(&message(O::Forget as u32, 0, &[one.as_bytes(), forget.as_bytes()]), &mut reply);
        assert_eq!(reply, b"");
    }

    pub fn stat(&mut self, node: u64) -> Result<Attributes> {
        let reply = self.call(O::GetAttributes, node, &[GetAttributes::default().as_bytes()])?;
        Ok(parse::<Described>(reply).attributes)
    }

    pub fn set(&mut self, node: u64, change: SetAttributes) -> Result<Attributes> {
        Ok(parse::<Described>(self.call(O::SetAttributes, node, &[change.as_bytes()])?).attributes)
    }

    pub fn chmod(&mut self, node: u64, mode: u32) -> Result<Attributes> {
        self.set(node, SetAttributes { fields: Fields::MODE, mode, ..Default::default() })
    }

    pub fn chown(&mut self, node: u64, uid: u32, gid: u32) -> Result<Attributes> {
        let fields = Fields::UID | Fields::GID;
        self.set(node, SetAttributes { fields, uid, gid, ..Default::default() })
    }

    pub fn truncate(&mut self, node: u64, size: u64) -> Result<Attributes> {
        self.set(node, SetAttributes { fields: Fields::SIZE, size, ..Default::default() })
    }

    /// The node and the handle.
    pub fn create(&mut self, parent: u64, name: &str, mode: u32) -> Result<(u64, u64)> {
        let create = Create { flags: READ_WRITE, mode, ..Default::default() };
        let reply = self.named(O::Create, parent, create.as_bytes(), name)?;
        let (entry, rest) = Entry::read_from_prefix(&reply).unwrap();
        Ok((entry.node, parse::<Opened>(rest.into()).handle))
    }

    pub fn mkdir(&mut self, parent: u64, name: &str, mode: u32) -> Result<Entry> {
        let head = MakeDirectory { mode, umask: 0 };
        self.named(O::MakeDirectory, parent, head.as_bytes(), name).map(parse)
    }

    pub fn mknod(&mut self, name: &str, mode: u32, device: u32) -> Result<Entry> {
        let head = MakeNode { mode, device, ..Default::default() };
        self.named(O::MakeNode, ROOT, head.as_bytes(), name).map(parse)
    }

    pub fn symlink(&mut self, name: &str, text: &str) -> Result<Entry> {
        self.call(O::Symlink, ROOT, &[format!("{name}\0{text}\0").as_bytes()]).map(parse)
    }

    pub fn link(&mut self, node: u64, name: &str) -> Result<Entry> {
        self.named(O::Link, ROOT, node.as_bytes(), name).map(parse)
    }

    pub fn unlink(&mut self, parent: u64, name: &str) -> Result<()> {
        self.named(O::Unlink, parent, b"", name).map(drop)
    }

    pub fn rename(&mut self, from: &str, to: &str, flags: u32) -> Result<()> {
        let head = Rename { new_parent: ROOT, flags, unused: 0 };
        self.named(O::RenameWithFlags, ROOT, head.as_bytes(), &format!("{from}\0{to}")).map(drop)
    }

    pub fn open(&mut self, node: u64, flags: u32) -> Result<u64> {
        let reply = self.call(O::Open, node, &[Open { flags, unused: 0 }.as_bytes()])?;
        Ok(parse::<Opened>(reply).handle)
    }

    pub fn open_directory(&mut self, node: u64) -> Result<u64> {
        Ok(parse::<Opened>(self.call(O::OpenDirectory, node, &[Open::default().as_bytes()])?)
            .handle)
    }

    pub fn release(&mut self, handle: u64) {
        self.call(O::Release, 0, &[Release { handle, ..Default::default() }.as_bytes()]).unwrap();
    }

    pub fn read(&mut self, handle: u64) -> Result<Vec<u8>> {
        let transfer = Transfer { handle, size: 4096, ..Default::default() };
        self.call(O::Read, 0, &[transfer.as_bytes()])
    }

    pub fn contents(&mut self, node: u64) -> Result<Vec<u8>> {
        let handle = self.open(node, READ_ONLY)?;
        let contents = self.read(handle);
        self.release(handle);
        contents
    }

    pub fn write(&mut self, handle: u64, offset: u64, data: &[u8]) -> Result<u32> {
        let transfer = Transfer { handle, offset, size: data.len() as u32, ..Default::default() };
        Ok(parse::<Count>(self.call(O::Write, 0, &[transfer.as_bytes(), data])?).count)
    }

    /// A few entries from `offset` on.
    pub fn list(&mut self, handle: u64, offset: u64) -> Result<Vec<(String, Listed)>> {
        let transfer = Transfer { handle, offset, size: 512, ..Default::default() };
        let reply = self.call(O::ReadDirectory, 0, &[transfer.as_bytes()])?;
        let (mut rest, mut entries) = (&reply[..], Vec::new());
        while let Ok((listed, tail)) = Listed::read_from_prefix(rest) {
            let length = listed.name_length as usize;
            entries.push((String::from_utf8_lossy(&tail[..length]).into(), listed));
            rest = &tail[length.next_multiple_of(8)..];
        }
        Ok(entries)
    }

    pub fn set_xattr(&mut self, node: u64, name: &str, value: &[u8]) -> Result<()> {
        let head = SetXattr { size: value.len() as u32, flags: 0 };
        self.call(O::SetXattr, node, &[head.as_bytes(), name.as_bytes(), b"\0", value]).map(drop)
    }

    pub fn get_xattr(&mut self, node: u64, name: &str, count: u32) -> Result<Vec<u8>> {
        self.named(O::GetXattr, node, Count { count, unused: 0 }.as_bytes(), name)
    }
}
