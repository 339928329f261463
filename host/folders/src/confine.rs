//! Turns a node into a descriptor, if its file is beneath the folder now.

use std::fs::File;
use std::sync::Arc;

use bulkhead_abi::fuse::ROOT;
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use crate::host::{self, Status};
use crate::message::Name;
use crate::nodes::Nodes;

const DEEPEST: usize = 4096;

impl Nodes {
    pub fn reach(&mut self, id: u64) -> Result<Arc<File>> {
        if self.get(id)?.kind == FileType::Directory || id == ROOT {
            return self.descend_to(id);
        }
        let parent = self.get(id)?.parent;
        let directory = self.descend_to(parent);
        let Some(file) = self.held(id) else {
            return self.find_again(&*directory?, id);
        };
        let node = self.get(id)?;
        let named = directory.and_then(|above| Status::of_child(&above, Name::new(&node.name)?));
        if named.is_ok_and(|status| node.is(&status)) || self.has_path_beneath(&file) {
            Ok(file)
        } else {
            Err(Errno::NOENT)
        }
    }

    pub fn reach_directory(&mut self, id: u64) -> Result<Arc<File>> {
        match self.get(id)?.kind {
            FileType::Directory => self.descend_to(id),
            _ => Err(Errno::NOTDIR),
        }
    }

    /// For what a program can do through an open file, which stays usable wherever it goes.
    pub fn reach_or_open(&mut self, id: u64) -> Result<Arc<File>> {
        let node = self.get(id)?;
        match node.opened.values().next() {
            Some(file) if node.kind == FileType::RegularFile => Ok(file.clone()),
            _ => self.reach(id),
        }
    }

    /// Starts at the nearest directory that has a descriptor, which most often is the one wanted.
    fn descend_to(&mut self, mut id: u64) -> Result<Arc<File>> {
        let mut steps = Vec::new();
        let mut directory = loop {
            if let Some(directory) = self.held(id) {
                break directory;
            }
            steps.push(id);
            id = self.get(id)?.parent;
        };
        match self.check_beneath(id, &directory) {
            // One that the user may not search can still be described.
            Err(Errno::ACCESS) if self.has_path_beneath(&directory) => {}
            result => result?,
        }
        for &step in steps.iter().rev() {
            directory = self.find_again(&directory, step)?;
        }
        Ok(directory)
    }

    fn find_again(&mut self, directory: &File, id: u64) -> Result<Arc<File>> {
        let node = self.get(id)?;
        let file = Arc::new(host::find(directory, Name::new(&node.name)?)?);
        if !node.is(&Status::of(&file)?) {
            return Err(Errno::NOENT);
        }
        self.keep(id, &file);
        Ok(file)
    }

    /// A directory is beneath the folder if `..` leads there. That takes one system call, unless
    /// its depth has changed.
    fn check_beneath(&mut self, id: u64, directory: &File) -> Result<()> {
        if id == ROOT {
            return Ok(());
        }
        let root = self.get(ROOT)?.identity;
        let node = self.get(id)?;
        if Status::of_ancestor(directory, node.depth).is_ok_and(|above| above.identity == root) {
            return Ok(());
        }
        let (mut reached, mut identity) = (None, node.identity);
        for depth in 1..=DEEPEST {
            let below = reached.as_ref().unwrap_or(directory);
            let above = fs::openat(below, "..", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            let above = Status::of(reached.insert(File::from(above)))?.identity;
            if above == root {
                node.depth = depth;
                return Ok(());
            }
            if std::mem::replace(&mut identity, above) == above {
                return Err(Errno::NOENT);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Where there is no `..` to try, Linux still knows where a file is, or was when it was removed.
    fn has_path_beneath(&self, file: &File) -> bool {
        let path = |file| std::fs::read_link(host::path_to(file));
        matches!((path(file), path(&self.root)), (Ok(file), Ok(root)) if file.starts_with(&root))
    }
}
