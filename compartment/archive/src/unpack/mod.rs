//! Making the files that an archive describes.

mod cursor;
mod entry;
mod file;
mod reader;
mod remove;

use bulkhead_base::Errno;
use bulkhead_vfs::{
    AtFlags, Caller, DirFd, FileType, GENERATED_FILES, Location, Mode, NewNode, OpenFile,
    RenameFlags,
};

use self::cursor::{Cursor, clean};
use self::entry::Entry;
use self::file::{Draft, receive_regular, remove_xattrs, set_attributes};
use self::reader::Reader;
use self::remove::{remove_contents, remove_tree};
use crate::error::{Fault, Result};
use crate::format::{OPAQUE, Role, WHITEOUT, flag};
use crate::{Error, Form};

const MAX_TARGET: usize = 4095;

pub struct Unpacker<'a> {
    caller: &'a Caller,
    form: Form,
    reader: Reader<'a>,
    cursor: Cursor<'a>,
}

impl<'a> Unpacker<'a> {
    /// Unpacks into the caller's working directory, and changes that as it goes.
    pub fn new(caller: &'a Caller, input: &'a OpenFile, form: Form) -> Self {
        Self { caller, form, reader: Reader::new(caller, input), cursor: Cursor::new(caller) }
    }

    pub fn run(mut self, top_path: &[u8]) -> Result<(), Error> {
        let at_top = |fault| Error::new(fault, top_path, b"");
        while let Some(mut entry) = self.reader.next_entry().map_err(at_top)? {
            self.apply(&mut entry).map_err(|fault| Error::new(fault, top_path, &entry.path))?;
        }
        self.cursor.finish().map_err(at_top)
    }

    fn apply(&mut self, entry: &mut Entry) -> Result<()> {
        self.caller.check_not_killed()?;
        let path = clean(&entry.path)?;
        let name = self.cursor.approach(&path)?;
        let role = match name {
            _ if self.form == Form::Plain => Role::File,
            OPAQUE => entry.role.unwrap_or(Role::Opaque),
            _ if name.starts_with(WHITEOUT) => entry.role.unwrap_or(Role::Whiteout),
            _ => Role::File,
        };
        match role {
            Role::File if name.is_empty() => self.describe_top(entry),
            Role::File if entry.flag == flag::DIRECTORY => self.make_directory(name, entry),
            Role::File => self.make_file(name, entry),
            Role::Whiteout => match &name[WHITEOUT.len()..] {
                b"" | b"." | b".." => Err(Fault::bad_archive("it is a whiteout of no name")),
                hidden => Ok(remove_tree(self.caller, hidden)?),
            },
            // In our own layers it comes before all else in its directory.
            Role::Opaque => {
                let spared = if self.cursor.is_at(b"etc/") { &GENERATED_FILES[..] } else { &[] };
                Ok(remove_contents(self.caller, spared)?)
            }
        }
    }

    /// As with Docker, the folder that files are copied into keeps its own attributes.
    fn describe_top(&mut self, entry: &mut Entry) -> Result<()> {
        if entry.flag != flag::DIRECTORY {
            return Err(Errno::EISDIR.into());
        }
        if self.form == Form::Layer {
            self.cursor.set_time_of_top(entry.modified);
            self.describe_directory(entry)?;
        }
        Ok(())
    }

    fn make_directory(&mut self, name: &[u8], entry: &mut Entry) -> Result<()> {
        match self.find(name).map(|old| old.file_type()) {
            Ok(Some(FileType::Directory)) => {}
            Ok(_) if self.form == Form::Plain => {
                return Err(Fault(Errno::ENOTDIR, Some("a folder cannot replace a file")));
            }
            _ => {
                self.vacate(name)?;
                self.caller.create(DirFd::CWD, name, NewNode::Directory, Mode(0))?;
            }
        }
        self.cursor.enter(name, Some(entry.modified))?;
        self.describe_directory(entry)
    }

    fn describe_directory(&self, entry: &mut Entry) -> Result<()> {
        self.describe(&self.caller.view.working_directory(), entry)
    }

    /// A layer says all: neither old attributes stay, nor an access control list that was inherited.
    fn describe(&self, file: &Location, entry: &mut Entry) -> Result<()> {
        if self.form == Form::Layer {
            remove_xattrs(&self.caller.credentials, file)?;
        }
        set_attributes(&self.caller.credentials, file, entry)
    }

    fn make_file(&mut self, name: &[u8], entry: &mut Entry) -> Result<()> {
        let new = match entry.flag {
            flag::REGULAR => return self.make_regular(name, entry),
            flag::HARD_LINK => return self.link(&self.cursor.find(&clean(&entry.target)?)?, name),
            flag::SYMLINK => NewNode::Symlink(checked_target(&entry.target)?),
            flag::FIFO => NewNode::Fifo,
            flag::CHARACTER_DEVICE => NewNode::CharacterDevice(entry.device),
            flag::BLOCK_DEVICE => NewNode::BlockDevice(entry.device),
            _ => return Err(Fault(Errno::EOPNOTSUPP, Some("its type of entry is unknown"))),
        };
        self.vacate(name)?;
        self.caller.create(DirFd::CWD, name, new, Mode(0))?;
        self.describe(&self.find(name)?, entry)
    }

    fn make_regular(&mut self, name: &[u8], entry: &mut Entry) -> Result<()> {
        let mut draft = Draft::new(self.caller)?;
        receive_regular(&draft, &mut self.reader, entry)?;
        self.describe(draft.file.location(), entry)?;
        let Some(old) = &draft.passing_name else { return self.link(draft.file.location(), name) };
        if self.find(name).is_ok_and(|old| old.file_type() == Some(FileType::Directory)) {
            self.vacate(name)?;
        }
        self.caller.rename(
            (DirFd::CWD, old.as_bytes()),
            (DirFd::CWD, name),
            RenameFlags::empty(),
        )?;
        draft.passing_name = None;
        Ok(())
    }

    fn link(&self, file: &Location, name: &[u8]) -> Result<()> {
        // What would make the link fail must not cost the old file its name.
        if !file.shares_mount_with(&self.caller.view.working_directory()) {
            return Err(Errno::EXDEV.into());
        }
        if file.file_type() == Some(FileType::Directory) {
            return Err(Fault::bad_archive("it is a hard link to a folder"));
        }
        if !self.find(name).is_ok_and(|old| old.is_same_file(file)) {
            self.vacate(name)?;
            self.caller.link(file, DirFd::CWD, name)?;
        }
        Ok(())
    }

    fn find(&self, name: &[u8]) -> Result<Location> {
        Ok(self.caller.resolve(DirFd::CWD, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn vacate(&self, name: &[u8]) -> Result<()> {
        if self.form == Form::Layer {
            return Ok(remove_tree(self.caller, name)?);
        }
        match self.caller.unlink(DirFd::CWD, name) {
            Ok(()) | Err(Errno::ENOENT) => Ok(()),
            Err(Errno::EISDIR) => Err(Fault(Errno::EISDIR, Some("a file cannot replace a folder"))),
            Err(errno) => Err(errno.into()),
        }
    }
}

fn checked_target(target: &[u8]) -> Result<&[u8]> {
    let is_valid = (1..=MAX_TARGET).contains(&target.len()) && !target.contains(&0);
    is_valid.then_some(target).ok_or(Fault::bad_archive("no symbolic link can have its target"))
}
