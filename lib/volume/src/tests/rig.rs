//! A client that speaks to a server through its messages.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::RefCell;

use bulkhead_abi::fuse::{self, Attributes, Entry, Fields, Operation, Reply, Request, Transfer};
use linux_raw_sys::general::O_RDWR;
use zerocopy::{FromBytes, IntoBytes};

use super::disk::{Image, MemoryDisk, State};
use crate::{Desk, DeskFailed, Error, Server, format};

pub const MIB: u64 = 1 << 20;

pub type Answer<T = Vec<u8>> = Result<T, u32>;

pub struct Sheet {
    pub bytes: Vec<u8>,
    /// No byte before this may be read again.
    pub fetched: usize,
}

impl Desk for Sheet {
    fn read(&mut self, offset: usize, buffer: &mut [u8]) -> Result<(), DeskFailed> {
        assert!(offset >= self.fetched);
        self.fetched = offset + buffer.len();
        buffer.copy_from_slice(self.bytes.get(offset..self.fetched).ok_or(DeskFailed)?);
        Ok(())
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<(), DeskFailed> {
        assert!(offset + bytes.len() <= fuse::MAX_MESSAGE);
        let missing = (offset + bytes.len()).saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&alloc::vec![0; missing]);
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}

pub struct Rig {
    pub server: Server<MemoryDisk>,
    pub disk: Rc<RefCell<State>>,
    /// Who sends. Clients 1 and 2 may write, and 3 may not.
    pub client: u32,
    pub now: u64,
    pub has_changed: bool,
}

pub fn parse<T: FromBytes>(bytes: Vec<u8>) -> T {
    T::read_from_prefix(&bytes).ok().unwrap().0
}

impl Rig {
    pub fn new(size: u64, buffer_blocks: usize) -> Rig {
        let mut disk =
            MemoryDisk::new(Image { blocks: size / 4096, ..Image::default() }, buffer_blocks);
        format(&mut disk, 1).unwrap();
        Rig::on(disk).unwrap()
    }

    pub fn on(disk: MemoryDisk) -> Result<Rig, Error> {
        let state = disk.state.clone();
        let mut server = Server::open(disk)?;
        (1..=3).for_each(|client| server.connect(client, client == 3));
        Ok(Rig { server, disk: state, client: 1, now: 1, has_changed: false })
    }

    pub fn image(&self) -> Image {
        self.disk.borrow().image.clone()
    }

    pub fn call(&mut self, operation: Operation, node: u64, parts: &[&[u8]]) -> Answer {
        let body = parts.concat();
        let length = size_of::<Request>() + body.len();
        let request = Request {
            length: length as u32,
            operation: operation as u32,
            node,
            ..Request::default()
        };
        let mut sheet = Sheet { bytes: [request.as_bytes(), &body].concat(), fetched: 0 };
        self.now += 1;
        self.has_changed =
            self.server.serve(self.client, &mut sheet, length, self.now).unwrap().has_changed;
        if operation == Operation::Forget {
            return Ok(Vec::new());
        }
        match Reply::read_from_prefix(&sheet.bytes).unwrap().0 {
            Reply { error: 0, length, .. } => {
                Ok(sheet.bytes[size_of::<Reply>()..length as usize].to_vec())
            }
            Reply { error, .. } => Err(-error as u32),
        }
    }

    pub fn named(&mut self, operation: Operation, node: u64, first: &[u8], name: &str) -> Answer {
        self.call(operation, node, &[first, name.as_bytes(), &[0]])
    }

    pub fn lookup(&mut self, parent: u64, name: &str) -> Answer<u64> {
        Ok(parse::<Entry>(self.named(Operation::Lookup, parent, &[], name)?).node)
    }

    pub fn forget(&mut self, node: u64) {
        self.call(Operation::Forget, 0, &[[1, node, u64::MAX].as_bytes()]).unwrap();
    }

    pub fn attributes(&mut self, node: u64) -> Answer<Attributes> {
        Ok(parse::<fuse::Described>(self.call(Operation::GetAttributes, node, &[&[0; 16]])?)
            .attributes)
    }

    pub fn mkdir(&mut self, parent: u64, name: &str) -> Answer<u64> {
        self.named(Operation::MakeDirectory, parent, [0o755u32, 0].as_bytes(), name).map(parse)
    }

    /// The node, and a handle.
    pub fn create(&mut self, parent: u64, name: &str) -> Answer<(u64, u64)> {
        let mut reply =
            self.named(Operation::Create, parent, [O_RDWR, 0o644, 0, 0].as_bytes(), name)?;
        let handle = parse(reply.split_off(size_of::<Entry>()));
        Ok((parse(reply), handle))
    }

    pub fn unlink(&mut self, parent: u64, name: &str) -> Answer<()> {
        self.named(Operation::Unlink, parent, &[], name).map(drop)
    }

    pub fn rename(&mut self, from: (u64, &str), to: (u64, &str), flags: u32) -> Answer<()> {
        let first = [[to.0, flags.into()].as_bytes(), from.1.as_bytes(), &[0]].concat();
        self.named(Operation::RenameWithFlags, from.0, &first, to.1).map(drop)
    }

    pub fn open(&mut self, node: u64, flags: u32) -> Answer<u64> {
        self.call(Operation::Open, node, &[[flags, 0].as_bytes()]).map(parse)
    }

    pub fn release(&mut self, handle: u64) -> Answer<()> {
        self.call(Operation::Release, 0, &[[handle, 0, 0].as_bytes()]).map(drop)
    }

    pub fn write(&mut self, handle: u64, offset: u64, data: &[u8], flags: u32) -> Answer<u32> {
        let transfer =
            Transfer { handle, offset, size: data.len() as u32, flags, ..Transfer::default() };
        self.call(Operation::Write, 0, &[transfer.as_bytes(), data]).map(parse)
    }

    pub fn read(&mut self, handle: u64, offset: u64, size: u32, flags: u32) -> Answer {
        let transfer = Transfer { handle, offset, size, flags, ..Transfer::default() };
        self.call(Operation::Read, 0, &[transfer.as_bytes()])
    }

    pub fn truncate(&mut self, node: u64, size: u64) -> Answer<()> {
        let change = fuse::SetAttributes { fields: Fields::SIZE, size, ..Default::default() };
        self.call(Operation::SetAttributes, node, &[change.as_bytes()]).map(drop)
    }

    pub fn allocate(&mut self, handle: u64, offset: u64, length: u64, mode: u32) -> Answer<()> {
        self.call(Operation::Allocate, 0, &[[handle, offset, length, mode.into()].as_bytes()])
            .map(drop)
    }

    pub fn set_xattr(&mut self, node: u64, name: &str, value: &[u8], flags: u32) -> Answer<()> {
        let first = [value.len() as u32, flags];
        self.call(Operation::SetXattr, node, &[first.as_bytes(), name.as_bytes(), &[0], value])
            .map(drop)
    }

    pub fn sync_data(&mut self, handle: u64) -> Answer<()> {
        self.call(Operation::Synchronise, 0, &[[handle, fuse::DATA_ONLY.into()].as_bytes()])
            .map(drop)
    }

    pub fn free_blocks(&mut self) -> u64 {
        parse::<fuse::Room>(self.call(Operation::StatFileSystem, 1, &[]).unwrap()).free_blocks
    }
}
