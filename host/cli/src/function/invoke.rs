//! `fn invoke`.

use std::ffi::OsString;
use std::io::{IsTerminal, Read, Write, stderr, stdin, stdout};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bulkhead_node::client::function;
use bulkhead_node::home::Home;
use bulkhead_node::state::function::MAX_PAYLOAD;

use crate::output;

#[derive(clap::Args)]
pub struct Options {
    /// Queue the call, and print its request ID at once
    #[arg(long)]
    event: bool,
    /// Print the call's times and peak memory on standard error, as JSON
    #[arg(long, conflicts_with = "event")]
    report: bool,
    name: String,
    /// The event, usually JSON, or - to read it from standard input
    #[arg(value_name = "PAYLOAD|-", default_value = "{}", allow_negative_numbers = true)]
    payload: OsString,
}

pub fn invoke(home: &Home, Options { event, report, name, payload }: Options) -> Result<ExitCode> {
    let payload = if payload == "-" { read_payload()? } else { payload.into_vec() };
    if event {
        output::line(function::send_event(home, &name, payload)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let answer = function::invoke(home, &name, payload)?;
    if stdout().is_terminal() {
        output::line(printable(&answer.payload))?;
    } else {
        output::write(&answer.payload)?;
    }
    if report {
        let line = serde_json::to_string(&answer.report)? + "\n";
        let _ = stderr().write_all(line.as_bytes());
    }
    Ok(if answer.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn read_payload() -> Result<Vec<u8>> {
    let mut payload = Vec::new();
    let read = stdin().take(MAX_PAYLOAD as u64 + 1).read_to_end(&mut payload);
    read.context("cannot read the payload")?;
    ensure!(
        payload.len() <= MAX_PAYLOAD,
        "the payload has more than {MAX_PAYLOAD} bytes, which is the limit"
    );
    Ok(payload)
}

/// An answer must not steer the terminal.
fn printable(payload: &[u8]) -> String {
    let mut text = String::new();
    for character in String::from_utf8_lossy(payload).trim_end().chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}
