//! Makes the node's text safe to show, and its backtraces readable.

use std::fmt::Write;

use crate::state::Exit;

/// A longer line is broken, so that a node cannot make us hold text without end.
const MAX_LINE: usize = 4096;

/// Cuts a byte stream into printable lines.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    /// Returns the lines that `bytes` completes, each with its newline.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let mut text = String::new();
        for &byte in bytes {
            if byte == b'\n' || self.partial.len() == MAX_LINE {
                self.end_line(&mut text);
            }
            if byte != b'\n' {
                self.partial.push(byte);
            }
        }
        text
    }

    /// Returns the last line, if it had no newline.
    pub fn finish(&mut self) -> String {
        if self.partial.is_empty() { String::new() } else { self.push(b"\n") }
    }

    fn end_line(&mut self, text: &mut String) {
        for chunk in self.partial.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() && character != '\t' {
                    text.extend(character.escape_default());
                } else {
                    text.push(character);
                }
            }
            text.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        if let Some(symbol) = backtrace_symbol(&self.partial) {
            let _ = write!(text, " {}+{:#x}", symbol.name, symbol.offset);
        }
        text.push('\n');
        self.partial.clear();
    }
}

/// The start of what a personality says about a job, kept in case the job fails.
#[derive(Default)]
pub struct Complaint(Vec<u8>);

impl Complaint {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes.iter().take(MAX_LINE - self.0.len()));
    }

    pub fn explain(&self, exit: Exit) -> String {
        let cause = match exit {
            Exit::JobFailed { errno } => describe_errno(errno),
            Exit::Killed => "the compartment ended first".to_owned(),
            Exit::OutOfMemory => "the compartment ran out of memory".to_owned(),
            other => format!("the job ended with {other:?}"),
        };
        match self.text().as_str() {
            "" => cause,
            text => format!("{cause} ({text})"),
        }
    }

    /// On one line.
    pub fn text(&self) -> String {
        let mut lines = Lines::default();
        (lines.push(&self.0) + &lines.finish()).trim_end().replace('\n', "; ")
    }
}

/// "permission denied", without the number that `std` appends.
pub fn describe_errno(errno: u16) -> String {
    let text = std::io::Error::from_raw_os_error(errno.into()).to_string().to_lowercase();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

fn backtrace_symbol(line: &[u8]) -> Option<bulkhead_embed::Symbol> {
    let place = str::from_utf8(line.strip_prefix(b"  at ")?).ok()?;
    let (program, address) = place.split_once(" 0x")?;
    bulkhead_embed::symbol_at(program, u64::from_str_radix(address, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use bulkhead_abi::boot::Bundle;
    use bulkhead_abi::layout::PROGRAM_BASE;
    use zerocopy::FromBytes;

    use super::*;

    #[test]
    fn terminal_controls_and_broken_utf8_are_escaped() {
        let line = Lines::default().push(b"\x1b[2J\r\xc2\x9b\xff\tcaf\xc3\xa9\n");
        assert_eq!(line, "\\u{1b}[2J\\r\\u{9b}\\xff\tcafé\n");
    }

    #[test]
    fn a_line_may_arrive_in_pieces_or_never_end() {
        let mut lines = Lines::default();
        assert_eq!(lines.push(b"one\ntw"), "one\n");
        assert_eq!(lines.push(b"o\n"), "two\n");
        assert_eq!(lines.push(&[b'x'; MAX_LINE + 1]).len(), MAX_LINE + 1);
        assert_eq!(lines.finish(), "x\n");
    }

    #[test]
    fn a_backtrace_line_gets_its_functions_name() {
        let (bundle, _) = Bundle::read_from_prefix(bulkhead_embed::BUNDLE).unwrap();
        let (address, symbol) = (PROGRAM_BASE..PROGRAM_BASE + bundle.programs[0].text_size)
            .find_map(|address| Some((address, bulkhead_embed::symbol_at("supervisor", address)?)))
            .unwrap();
        let line = format!("  at supervisor {address:#x}");
        let shown = Lines::default().push(format!("{line}\n  at nobody 0x1\n").as_bytes());
        assert_eq!(shown, format!("{line} {}+0x0\n  at nobody 0x1\n", symbol.name));
    }
}
