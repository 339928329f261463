//! The node's log: a file of bounded size, and the last lines for when the node dies.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::home::Home;
use crate::text::Lines;

/// The log has two files, and each stays near this size.
const FILE_LIMIT: u64 = 1 << 20;

/// Enough for a panic's message and its backtrace.
const TAIL_LINES: usize = 80;

pub struct Log {
    home: Home,
    tail: RefCell<VecDeque<String>>,
}

impl Log {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), tail: RefCell::default() }
    }

    /// Adds a line of the daemon's own.
    pub fn note(&self, line: &str) {
        self.write(&format!("bulkhead: {line}\n"));
    }

    /// Copies untrusted text into the log until it ends, with `prefix` before each line.
    pub async fn record(&self, mut source: impl AsyncRead + Unpin, prefix: &str) {
        let mut lines = Lines::default();
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = source.read(&mut buffer).await {
            self.keep(&lines.push(&buffer[..count]), prefix);
        }
        self.keep(&lines.finish(), prefix);
    }

    /// The last lines that `record` saw.
    pub fn tail(&self) -> String {
        self.tail.borrow().iter().map(String::as_str).collect()
    }

    fn keep(&self, text: &str, prefix: &str) {
        let lines: Vec<_> = text.lines().map(|line| format!("{prefix}{line}\n")).collect();
        if lines.is_empty() {
            return;
        }
        self.write(&lines.concat());
        let mut tail = self.tail.borrow_mut();
        tail.extend(lines);
        let excess = tail.len().saturating_sub(TAIL_LINES);
        tail.drain(..excess);
    }

    /// A full disk costs the log, and not the node.
    fn write(&self, text: &str) {
        let _ = self.open().and_then(|mut file| file.write_all(text.as_bytes()));
    }

    fn open(&self) -> io::Result<File> {
        let path = self.home.log();
        if fs::metadata(&path).is_ok_and(|file| file.len() >= FILE_LIMIT) {
            fs::rename(&path, self.home.older_log())?;
        }
        File::options().create(true).append(true).open(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_node_that_never_stops_logging_fills_neither_disk_nor_memory() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        home.create_node_folder().unwrap();
        let log = Log::new(&home);

        let chatter = ("x".repeat(99) + "\n").repeat(40_000) + "last \x1b words";
        log.record(chatter.as_bytes(), "").await;

        for path in [home.log(), home.older_log()] {
            assert!(fs::metadata(path).unwrap().len() < FILE_LIMIT + 8192);
        }
        assert!(fs::read_to_string(home.log()).unwrap().ends_with("last \\u{1b} words\n"));
        assert_eq!(log.tail().lines().count(), TAIL_LINES);
        assert!(log.tail().ends_with("words\n"));
    }
}
