//! What each typed byte means.

use linux_raw_sys::general::*;

use super::editing::Erase;
use super::output::BACKSPACE;
use super::{Discipline, MAX_LINE, Typed};

impl Discipline {
    /// Follows `reserve_input`. Returns a signal for the foreground group.
    pub fn receive(&mut self, mut byte: u8) -> Option<u32> {
        let settings = self.settings;
        if settings.has_input(ISTRIP) {
            byte &= 0x7f;
        }
        if settings.has_input(IUCLC) && settings.has(IEXTEN) {
            byte.make_ascii_lowercase();
        }
        if core::mem::take(&mut self.takes_literally) {
            self.insert(byte);
            return None;
        }
        if self.controls_flow(byte) {
            return None;
        }
        let keys = [(VINTR, SIGINT), (VQUIT, SIGQUIT), (VSUSP, SIGTSTP)];
        let key = keys.into_iter().find(|&(role, _)| settings.has(ISIG) && settings.is(byte, role));
        if let Some((_, signal)) = key {
            self.interrupt(byte);
            return Some(signal);
        }
        let translated = match byte {
            b'\r' if settings.has_input(IGNCR) => return None,
            b'\r' if settings.has_input(ICRNL) => b'\n',
            b'\n' if settings.has_input(INLCR) => b'\r',
            other => other,
        };
        if settings.has(ICANON) {
            self.edit(translated);
        } else if (byte, translated) == (b'\r', b'\n') && settings.has(ECHO) {
            self.write(b"\n");
            self.push(b'\n');
        } else {
            self.insert(translated);
        }
        None
    }

    fn controls_flow(&mut self, byte: u8) -> bool {
        let settings = &self.settings;
        let (starts, stops) = (settings.is(byte, VSTART), settings.is(byte, VSTOP));
        if !settings.has_input(IXON) {
            return false;
        }
        if stops && !starts {
            self.output.stop();
        } else if starts || settings.has_input(IXANY) {
            self.output.start();
        }
        starts || stops
    }

    fn interrupt(&mut self, key: u8) {
        if !self.settings.has(NOFLSH) {
            self.flush_input();
            self.output.flush();
        }
        self.output.start();
        self.echo(key);
    }

    fn edit(&mut self, byte: u8) {
        let settings = self.settings;
        let is = |role| settings.is(byte, role);
        let is_extended = |role| settings.has(IEXTEN) && is(role);
        if is(VERASE) {
            self.erase(Erase::Character, byte);
        } else if is_extended(VWERASE) {
            self.erase(Erase::Word, byte);
        } else if is(VKILL) {
            self.erase(Erase::Line, byte);
        } else if is_extended(VLNEXT) {
            self.takes_literally = true;
            self.close_list_of_erased();
            if settings.has(ECHO | ECHOCTL) {
                self.write(&[b'^', BACKSPACE]);
            }
        } else if is_extended(VREPRINT) && settings.has(ECHO) {
            self.reprint(byte);
        } else if byte == b'\n' {
            if settings.has(ECHO) || settings.has(ECHONL) {
                self.write(b"\n");
            }
            self.end_line(Typed { byte, ends_line: true });
        } else if is(VEOF) {
            self.end_line(Typed::END_OF_FILE);
        } else if is(VEOL) || is_extended(VEOL2) {
            self.echo(byte);
            self.end_line(Typed { byte, ends_line: true });
        } else {
            self.insert(byte);
        }
    }

    fn insert(&mut self, byte: u8) {
        self.close_list_of_erased();
        if self.input.len() == self.in_lines {
            self.output.margin = self.output.column;
        }
        self.echo(byte);
        self.push(byte);
    }

    fn push(&mut self, byte: u8) {
        if !self.settings.has(ICANON) || self.input.len() - self.in_lines < MAX_LINE - 1 {
            self.input.push_back(Typed { byte, ends_line: false });
        }
    }

    fn end_line(&mut self, end: Typed) {
        self.input.push_back(end);
        self.in_lines = self.input.len();
    }
}
