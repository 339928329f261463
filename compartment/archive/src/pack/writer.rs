//! Writing one entry for each kind of file.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;

use bulkhead_base::Errno;
use bulkhead_vfs::{Caller, FileType, Location, OpenFile, Status};

use super::contents::write_regular;
use super::has_spare_memory;
use super::header::Header;
use super::output::Output;
use crate::Form;
use crate::error::Result;
use crate::format::*;

pub struct Writer<'a> {
    caller: &'a Caller,
    form: Form,
    output: Output<'a>,
    /// The files that have names still to come, by file system and number.
    linked: BTreeMap<(u32, u64), FirstName>,
}

struct FirstName {
    path: Vec<u8>,
    others: u32,
}

impl<'a> Writer<'a> {
    pub fn new(caller: &'a Caller, out: &'a OpenFile, form: Form) -> Self {
        Self { caller, form, output: Output::new(caller, out), linked: BTreeMap::new() }
    }

    pub fn finish(&mut self) -> Result<()> {
        Ok(self.output.end_archive()?)
    }

    pub fn file(&mut self, path: &[u8], file: &Location) -> Result<()> {
        let status = file.status();
        let first_name = self.first_name(path, &status)?;
        let flag = match file.file_type() {
            _ if first_name.is_some() => flag::HARD_LINK,
            Some(FileType::Regular) => flag::REGULAR,
            Some(FileType::Directory) => flag::DIRECTORY,
            Some(FileType::Symlink) => flag::SYMLINK,
            Some(FileType::Fifo) => flag::FIFO,
            Some(FileType::CharacterDevice) => flag::CHARACTER_DEVICE,
            Some(FileType::BlockDevice) => flag::BLOCK_DEVICE,
            Some(FileType::Socket) | None => return Err(Errno::EOPNOTSUPP.into()),
        };
        let mut header = self.header(flag, Role::File, path)?;
        header.attributes(&status)?;
        header.device(status.represents);
        header.target(first_name.as_deref().or(file.link_text()).unwrap_or_default())?;
        if first_name.is_none() {
            self.add_xattrs(&mut header, file)?;
        }
        if flag != flag::REGULAR {
            header.path(path)?;
            return header.write(&mut self.output);
        }
        if let (Form::Layer, Some(offset)) = (self.form, file.image_offset()) {
            header.record(b"comment", format!("{IMAGE_OFFSET_COMMENT}{offset}").as_bytes())?;
        }
        write_regular(&mut self.output, &self.caller.view, header, path, file)
    }

    pub fn whiteout(&mut self, path: &[u8]) -> Result<()> {
        let name_start = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let (directory, name) = path.split_at(name_start);
        self.marker(Role::Whiteout, path, [directory, WHITEOUT, name])
    }

    pub fn opaque(&mut self, directory: &[u8]) -> Result<()> {
        self.marker(Role::Opaque, directory, [directory, b"/", OPAQUE])
    }

    fn marker(&mut self, role: Role, subject: &[u8], parts: [&[u8]; 3]) -> Result<()> {
        let (mut header, mut path) = (self.header(flag::REGULAR, role, subject)?, Vec::new());
        parts.iter().try_for_each(|part| append(&mut path, part))?;
        header.path(&path)?;
        header.write(&mut self.output)
    }

    fn header(&self, flag: u8, role: Role, subject: &[u8]) -> Result<Header> {
        let mut header = Header::new(flag);
        let mut names = subject.split(|&byte| byte == b'/');
        if self.form == Form::Layer && names.any(|name| name.starts_with(WHITEOUT)) {
            header.record(b"comment", role.comment())?;
        }
        Ok(header)
    }

    fn add_xattrs(&self, header: &mut Header, file: &Location) -> Result<()> {
        let who = &self.caller.credentials;
        for name in file.xattr_names(who)?.split(|&byte| byte == 0).filter(|name| !name.is_empty())
        {
            match file.xattr(who, name) {
                Ok(value) => header.xattr(name, &value)?,
                Err(Errno::ENODATA) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// The path that this file has been written under, if it has.
    // GAP: with no memory to remember a first name, the others become copies.
    fn first_name(&mut self, path: &[u8], status: &Status) -> Result<Option<Vec<u8>>> {
        let (key, mut copy) = ((status.device.minor, status.number), Vec::new());
        if let Some(first) = self.linked.get_mut(&key) {
            append(&mut copy, &first.path)?;
            first.others -= 1;
            if first.others == 0 {
                self.linked.remove(&key);
            }
            return Ok(Some(copy));
        }
        let is_directory = FileType::from_mode(status.mode) == Some(FileType::Directory);
        if status.links > 1 && !is_directory && has_spare_memory(&self.caller.view, path.len()) {
            append(&mut copy, path)?;
            self.linked.insert(key, FirstName { path: copy, others: status.links - 1 });
        }
        Ok(None)
    }
}
