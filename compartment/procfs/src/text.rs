//! The text of a file.

use alloc::vec::Vec;
use core::fmt;

use bulkhead_base::{Errno, Result};

/// A program decides how long some of these get, so running out of memory is an error.
#[derive(Default)]
pub struct Text(pub Vec<u8>);

impl Text {
    pub fn of(arguments: fmt::Arguments) -> Result<Vec<u8>> {
        let mut text = Text::default();
        text.write_fmt(arguments).map(|()| text.0)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.try_reserve(bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    /// So that a name cannot pass for a line of its own.
    pub fn push_escaped(&mut self, name: &[u8], newline: &[u8]) -> Result<()> {
        name.chunks(1).try_for_each(|byte| self.push(if byte == b"\n" { newline } else { byte }))
    }

    /// `write!` calls this.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments) -> Result<()> {
        fmt::write(self, arguments).map_err(|_| Errno::ENOMEM)
    }
}

impl fmt::Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes()).map_err(|_| fmt::Error)
    }
}
