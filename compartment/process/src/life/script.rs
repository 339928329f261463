//! Scripts that start with `#!`. See execve(2).

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result};
use bulkhead_memory::Strings;
use bulkhead_vfs::{AtFlags, Caller, DirFd, OpenFile};

/// Linux's `BINPRM_BUF_SIZE`.
const LINE_SIZE: usize = 256;
const MAX_DEPTH: usize = 5;

/// Follows scripts to the program that runs them, and rewrites the arguments for it. `path` is what
/// an interpreter can open the file by, if anything.
pub fn find_program(
    caller: &Caller,
    mut file: Arc<OpenFile>,
    path: Option<&[u8]>,
    arguments: &mut Strings,
) -> Result<Arc<OpenFile>> {
    for depth in 0..=MAX_DEPTH {
        let mut start = [0; LINE_SIZE];
        file.read_at(0, &mut start)?;
        let Some(line) = start.strip_prefix(b"#!") else { return Ok(file) };
        let (interpreter, argument) = parse(line).ok_or(Errno::ENOEXEC)?;
        // An interpreter that is itself a script is already the first argument.
        let script =
            if depth == 0 { Some(path.ok_or(Errno::ENOENT)?) } else { arguments.iter().next() };
        let mut rewritten = Strings::default();
        let front = [Some(interpreter), argument, script].into_iter().flatten();
        front.chain(arguments.iter().skip(1)).try_for_each(|string| rewritten.push(string))?;
        *arguments = rewritten;
        file = caller.open_executable(DirFd::CWD, interpreter, AtFlags::empty())?;
    }
    Err(Errno::ELOOP)
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn trim(text: &[u8]) -> &[u8] {
    let start = text.iter().take_while(|byte| is_blank(byte)).count();
    &text[start..text.iter().rposition(|byte| !is_blank(byte)).map_or(start, |last| last + 1)]
}

/// The interpreter, and the rest of the line as one argument. Only that may be cut short.
fn parse(text: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let end = text.iter().position(|&byte| byte == b'\n' || byte == 0);
    let line = &text[..end.unwrap_or(text.len() - 1)];
    let line = &line[line.iter().position(|byte| !is_blank(byte))?..];
    match line.iter().position(is_blank) {
        Some(gap) => Some((&line[..gap], Some(trim(&line[gap..])).filter(|rest| !rest.is_empty()))),
        None => end.map(|_| (line, None)),
    }
}
