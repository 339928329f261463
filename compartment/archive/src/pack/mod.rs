//! Walking a tree, depth first, and choosing what goes in its archive.

mod contents;
mod header;
mod output;
mod writer;

use alloc::vec::Vec;

use bulkhead_vfs::{Caller, Child, FileType, GENERATED_FILES, Location, OpenFile, Scope, View};

use self::writer::Writer;
use crate::error::Result;
use crate::format::{append, push};
use crate::{Error, Form};

/// Left alone by what packing can do without.
const RESERVE: u64 = 64 * 1024;

fn has_spare_memory(view: &View, wanted: usize) -> bool {
    view.memory().free > RESERVE + wanted as u64
}

pub struct Packer<'a> {
    caller: &'a Caller,
    form: Form,
    writer: Writer<'a>,
    /// Of the file in hand.
    path: Vec<u8>,
    levels: Vec<Level>,
    /// How many of the levels have their entries. The others get them if anything beneath does.
    written: usize,
}

/// A directory on the way to the file in hand.
struct Level {
    directory: Location,
    position: u64,
    path_length: usize,
    /// Whether the image's directory is here, so that only what differs from it is wanted.
    is_original: bool,
}

impl<'a> Packer<'a> {
    pub fn new(caller: &'a Caller, out: &'a OpenFile, form: Form) -> Self {
        let writer = Writer::new(caller, out, form);
        Self { caller, form, writer, path: b".".to_vec(), levels: Vec::new(), written: 0 }
    }

    pub fn run(mut self, top: Location, top_path: &[u8]) -> Result<(), Error> {
        self.walk(top).map_err(|fault| Error::new(fault, top_path, &self.path))
    }

    fn walk(&mut self, top: Location) -> Result<()> {
        // Only a search of the whole image finds the other names of a file.
        let changes = if top.has_changed_hard_links() { Scope::All } else { Scope::Used };
        let is_wanted = self.form == Form::Plain || !top.is_pristine();
        self.visit(top, is_wanted, self.form == Form::Layer)?;
        while let Some(level) = self.levels.last_mut() {
            self.caller.check_not_killed()?;
            self.path.truncate(level.path_length);
            let scope = if level.is_original { changes } else { Scope::All };
            match level.directory.next_child(&self.caller.view, level.position, scope)? {
                Some(child) => {
                    level.position = child.next_position;
                    let over_image = level.is_original;
                    self.consider(child, over_image)?;
                }
                None => {
                    self.levels.pop();
                    self.written = self.written.min(self.levels.len());
                }
            }
        }
        self.writer.finish()
    }

    fn consider(&mut self, mut child: Child, over_image: bool) -> Result<()> {
        // A tar has no way to hold a socket.
        let file = child.location.take().filter(|file| file.file_type() != Some(FileType::Socket));
        let is_directory = file.as_ref().and_then(Location::file_type) == Some(FileType::Directory);
        let is_layer = self.form == Form::Layer;
        if is_layer
            && !is_directory
            && self.path == b"./etc"
            && GENERATED_FILES.contains(&child.name())
        {
            return Ok(());
        }
        append(&mut self.path, b"/")?;
        append(&mut self.path, child.name())?;
        let is_original = over_image && child.is_original;
        let hidden = child.in_image.filter(|_| over_image && !is_original);
        let Some(file) = file else {
            if hidden.is_some() {
                self.write_levels()?;
                self.writer.whiteout(&self.path)?;
            }
            return Ok(());
        };
        let was_made_at_start = is_layer && !file.comes_from_image();
        let comes_back = file.is_pristine() && (is_original || was_made_at_start);
        self.visit(file, !comes_back, is_original)?;
        if is_directory && hidden == Some(FileType::Directory) {
            self.writer.opaque(&self.path)?;
        }
        Ok(())
    }

    fn visit(&mut self, file: Location, is_wanted: bool, is_original: bool) -> Result<()> {
        if file.file_type() == Some(FileType::Directory) {
            let path_length = self.path.len();
            push(
                &mut self.levels,
                Level { directory: file, position: 0, path_length, is_original },
            )?;
            return if is_wanted { self.write_levels() } else { Ok(()) };
        }
        if is_wanted {
            self.write_levels()?;
            self.writer.file(&self.path, &file)?;
        }
        Ok(())
    }

    fn write_levels(&mut self) -> Result<()> {
        for level in &self.levels[self.written..] {
            self.writer.file(&self.path[..level.path_length], &level.directory)?;
        }
        self.written = self.levels.len();
        Ok(())
    }
}
