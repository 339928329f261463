//! Echoing the line that is being edited, and taking parts of it back.

use linux_raw_sys::general::{ECHO, ECHOCTL, ECHOE, ECHOK, ECHOKE, ECHOPRT};

use super::Discipline;
use super::output::{BACKSPACE, TAB};

#[derive(Clone, Copy, PartialEq)]
pub enum Erase {
    Character,
    Word,
    Line,
}

impl Discipline {
    pub(super) fn echo(&mut self, byte: u8) {
        if !self.settings.has(ECHO) {
            return;
        }
        if self.settings.has(ECHOCTL) && byte.is_ascii_control() && byte != b'\t' {
            self.output.put_raw(&[b'^', byte ^ 0x40]);
            self.output.column += 2;
        } else {
            self.write(&[byte]);
        }
    }

    fn echo_from(&mut self, start: usize) {
        (start..self.input.len()).for_each(|index| self.echo(self.input[index].byte));
    }

    pub(super) fn reprint(&mut self, key: u8) {
        self.close_list_of_erased();
        self.echo(key);
        self.write(b"\n");
        self.echo_from(self.in_lines);
    }

    pub(super) fn close_list_of_erased(&mut self) {
        if self.settings.has(ECHO) && core::mem::take(&mut self.is_listing_erased) {
            self.write(b"/");
        }
    }

    pub(super) fn erase(&mut self, what: Erase, key: u8) {
        let settings = self.settings;
        if self.input.len() == self.in_lines {
            return;
        }
        if what == Erase::Line && !settings.has(ECHO | ECHOE | ECHOK | ECHOKE) {
            self.input.truncate(self.in_lines);
            self.close_list_of_erased();
            self.echo(key);
            if settings.has(ECHO | ECHOK) {
                self.write(b"\n");
            }
            return;
        }
        let mut is_in_word = false;
        while let Some(start) = self.last_character() {
            let byte = self.input[start].byte;
            let is_letter = byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
            if what == Erase::Word && is_in_word && !is_letter {
                break;
            }
            is_in_word |= is_letter;
            match what {
                _ if !settings.has(ECHO) => {}
                _ if settings.has(ECHOPRT) => self.list_as_erased(start),
                Erase::Character if !settings.has(ECHOE) => self.echo(key),
                _ => self.rub_out(start),
            }
            self.input.truncate(start);
            if what == Erase::Character {
                break;
            }
        }
        if self.input.len() == self.in_lines {
            self.close_list_of_erased();
        }
    }

    /// Where it starts.
    fn last_character(&self) -> Option<usize> {
        (self.in_lines..self.input.len())
            .rfind(|&index| !self.settings.continues(self.input[index].byte))
    }

    fn list_as_erased(&mut self, start: usize) {
        if !core::mem::replace(&mut self.is_listing_erased, true) {
            self.write(b"\\");
        }
        self.echo_from(start);
    }

    fn rub_out(&mut self, index: usize) {
        let byte = self.input[index].byte;
        if byte != b'\t' {
            return (0..self.width(byte)).for_each(|_| self.write(&[BACKSPACE, b' ', BACKSPACE]));
        }
        let before = self.input.range(self.in_lines..index);
        let column = before.fold(self.output.margin, |column, typed| match typed.byte {
            b'\t' => 0,
            byte => column + self.width(byte),
        });
        let width = TAB - column % TAB;
        self.output.put_raw(&[BACKSPACE; TAB][..width]);
        self.output.column = self.output.column.saturating_sub(width);
    }

    /// Of its echo.
    fn width(&self, byte: u8) -> usize {
        match byte.is_ascii_control() {
            true => 2 * usize::from(self.settings.has(ECHOCTL)),
            false => usize::from(!self.settings.continues(byte)),
        }
    }
}
