//! `node logs`. It reads the log's files, so it works when the node is gone.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use bulkhead_node::client::{self, Connection};
use bulkhead_node::home::Home;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::output;

pub fn print(home: &Home, follow: bool) -> Result<()> {
    if let Some(mut older) = open(&home.older_log())? {
        copy_out(&mut older)?;
    }
    let mut tail = Tail { home, file: None };
    if follow && let Some(daemon) = client::connect(home)? {
        tail.follow(&daemon)?;
    }
    tail.catch_up()
}

struct Tail<'a> {
    home: &'a Home,
    file: Option<File>,
}

impl Tail<'_> {
    fn follow(&mut self, daemon: &Connection) -> Result<()> {
        let changes = inotify::init(CreateFlags::CLOEXEC).context("cannot watch the log")?;
        inotify::add_watch(&changes, self.home.node_folder(), WatchFlags::MODIFY)?;
        loop {
            self.catch_up()?;
            let mut ready =
                [PollFd::new(daemon, PollFlags::IN), PollFd::new(&changes, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
            if !ready[0].revents().is_empty() {
                return Ok(());
            }
            rustix::io::read(&changes, &mut [0; 4096])?;
        }
    }

    /// Prints what is new, and moves on to a new file once the daemon has.
    fn catch_up(&mut self) -> Result<()> {
        let newest = open(&self.home.log())?;
        if let Some(file) = &mut self.file {
            copy_out(file)?;
        }
        let inode = |file: &File| file.metadata().ok().map(|metadata| metadata.ino());
        match newest {
            Some(file) if inode(&file) != self.file.as_ref().and_then(inode) => {
                copy_out(self.file.insert(file))
            }
            _ => Ok(()),
        }
    }
}

fn open(path: &Path) -> Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).with_context(|| format!("cannot open {}", path.display())),
    }
}

fn copy_out(file: &mut File) -> Result<()> {
    let mut text = Vec::new();
    file.read_to_end(&mut text).context("cannot read the node's log")?;
    output::write(&text)
}
