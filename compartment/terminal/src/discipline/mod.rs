//! The line discipline, after Linux's `n_tty`: two queues, and what happens to bytes on their way in.

mod editing;
mod input;
mod notices;
mod output;
mod settings;
#[cfg(test)]
mod tests;

use alloc::collections::VecDeque;

use bulkhead_base::Result;
use linux_raw_sys::general::{ICANON, IXON};

pub use self::notices::Notices;
use self::output::Output;
use self::settings::DISABLED;
pub use self::settings::{OldSettings, Settings};

/// With its end. What is typed beyond that is echoed, and lost.
pub const MAX_LINE: usize = 4096;
/// When this much is unread, the typist has to wait.
const MAX_INPUT: usize = 16 << 10;

#[derive(Default)]
pub struct Discipline {
    settings: Settings,
    input: VecDeque<Typed>,
    /// In canonical mode, how much of the input is whole lines. The rest is being edited.
    in_lines: usize,
    /// `VLNEXT` came last.
    takes_literally: bool,
    /// `ECHOPRT` has opened a list of erased characters.
    is_listing_erased: bool,
    pub output: Output,
}

#[derive(Clone, Copy)]
struct Typed {
    byte: u8,
    ends_line: bool,
}

impl Typed {
    const END_OF_FILE: Typed = Typed { byte: DISABLED, ends_line: true };

    fn is_end_of_file(self) -> bool {
        self.ends_line && self.byte == DISABLED
    }
}

impl Discipline {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn set(&mut self, settings: Settings) {
        let old = core::mem::replace(&mut self.settings, settings.normalised());
        self.output.notices.note_settings(&old, &settings);
        if old.has(ICANON) != settings.has(ICANON) {
            self.input.iter_mut().for_each(|typed| typed.ends_line = false);
            (self.in_lines, self.takes_literally, self.is_listing_erased) = (0, false, false);
            // What was typed ahead counts as one line.
            if let Some(last) = self.input.back_mut().filter(|_| settings.has(ICANON)) {
                last.ends_line = true;
                self.in_lines = self.input.len();
            }
        }
        if old.has_input(IXON) && !settings.has_input(IXON) {
            self.output.start();
        }
    }

    pub fn input_room(&self) -> usize {
        MAX_INPUT.saturating_sub(self.input.len())
    }

    /// Returns how many of `wanted` bytes may now be given to `receive`.
    pub fn reserve_input(&mut self, wanted: usize) -> Result<usize> {
        let count = wanted.min(self.input_room());
        self.input.try_reserve(count)?;
        Ok(count)
    }

    pub fn flush_input(&mut self) {
        self.output.notices |= Notices::FLUSHED_INPUT;
        self.input.clear();
        (self.in_lines, self.takes_literally, self.is_listing_erased) = (0, false, false);
    }

    pub fn finished_length(&self) -> usize {
        self.finished_input().len()
    }

    fn finished_input(&self) -> impl ExactSizeIterator<Item = &Typed> {
        self.input.range(..if self.settings.has(ICANON) { self.in_lines } else { self.input.len() })
    }

    /// An end of file counts here, and not in `unread`.
    pub fn has_input(&self, count: usize) -> bool {
        self.finished_input().len() >= count
    }

    pub fn unread(&self) -> usize {
        self.finished_input().filter(|typed| !typed.is_end_of_file()).count()
    }

    /// Copies what a read would get, which is at most one line.
    pub fn peek(&self, buffer: &mut [u8]) -> usize {
        let mut count = 0;
        for (place, typed) in buffer.iter_mut().zip(self.finished_input()) {
            *place = typed.byte;
            count += usize::from(!typed.is_end_of_file());
            if typed.ends_line {
                break;
            }
        }
        count
    }

    /// Takes what was peeked at, and an end of file that has ended that very line.
    pub fn consume(&mut self, count: usize) {
        let is_line_over = self.input.drain(..count).next_back().is_some_and(|last| last.ends_line);
        let mark = self.input.pop_front_if(|next| !is_line_over && next.is_end_of_file());
        self.in_lines = self.in_lines.saturating_sub(count + usize::from(mark.is_some()));
    }

    /// Follows `Output::reserve`.
    pub fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.output.put(&self.settings, byte));
    }
}
