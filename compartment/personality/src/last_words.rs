//! Why the personality gave up. Saying so neither allocates nor waits.

use core::fmt;

pub struct LastWords {
    bytes: [u8; 2048],
    length: usize,
}

impl Default for LastWords {
    fn default() -> Self {
        LastWords { bytes: [0; _], length: 0 }
    }
}

impl LastWords {
    pub fn starts_with(&self, text: &str) -> bool {
        self.bytes.starts_with(text.as_bytes())
    }

    pub fn send(&self) {
        crate::host::FIRST_SESSION
            .get()
            .inspect(|session| session.try_say(&self.bytes[..self.length]));
    }
}

impl fmt::Write for LastWords {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes[self.length..]
            .get_mut(..text.len())
            .ok_or(fmt::Error)?
            .copy_from_slice(text.as_bytes());
        self.length += text.len();
        Ok(())
    }
}
