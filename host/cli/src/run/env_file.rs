//! `--env-file`, as Docker reads it: no quoting, and everything after `=` is the value.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bulkhead_abi::control::MAX_LAUNCH;
use bulkhead_node::state::{Environment, Text};

/// A name, and its value. None unsets it.
pub type Variable = (Vec<u8>, Option<Vec<u8>>);

/// What the files and then the `-e` flags say, in order.
pub fn gather(files: &[PathBuf], flags: &[OsString]) -> Result<Vec<Variable>> {
    let mut entries = Vec::new();
    for path in files {
        entries.extend(read(path)?);
    }
    let settle = |entry: Text| {
        let (name, value) = Environment::split(&entry.0);
        ensure!(!name.is_empty(), "the variable {entry:?} has no name; write NAME=VALUE");
        let ours = || std::env::var_os(OsStr::from_bytes(name)).map(OsString::into_vec);
        Ok((name.to_vec(), value.map(<[u8]>::to_vec).or_else(ours)))
    };
    entries.into_iter().chain(flags.iter().map(Text::new)).map(settle).collect()
}

/// Each entry is `NAME=value`, or a `NAME` to copy from our own environment.
fn read(path: &Path) -> Result<Vec<Text>> {
    let read = || {
        let mut text = Vec::new();
        File::open(path)?.take(MAX_LAUNCH as u64 + 1).read_to_end(&mut text)?;
        ensure!(text.len() <= MAX_LAUNCH, "it is larger than {MAX_LAUNCH} bytes");
        parse(&text)
    };
    read().with_context(|| format!("cannot read the variables in {path:?}"))
}

fn parse(text: &[u8]) -> Result<Vec<Text>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut entries = Vec::new();
    for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
        let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
        if line.is_empty() || line.starts_with(b"#") {
            continue;
        }
        let (name, _) = Environment::split(line);
        ensure!(!line.contains(&0), "line {number} holds a NUL; save the file as UTF-8");
        ensure!(!name.is_empty(), "line {number} has no name; write NAME=VALUE");
        ensure!(
            !name.iter().any(u8::is_ascii_whitespace),
            "the name on line {number} holds white space; write NAME=VALUE"
        );
        entries.push(Text(line.to_vec()));
    }
    Ok(entries)
}
