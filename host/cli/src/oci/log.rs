//! Errors and warnings, where and how the caller wants them.

use std::fs::File;
use std::io::{Write, stderr};
use std::path::PathBuf;

use anyhow::Error;
use bulkhead_node::state::now;
use serde_json::json;

use super::NAME;
use super::describe::time;

#[derive(clap::Args)]
pub struct Log {
    /// Add errors and warnings to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// How to write them
    #[arg(long, value_parser = ["text", "json"], default_value = "text")]
    log_format: String,
    /// Accepted; there is nothing more to log
    #[arg(long)]
    debug: bool,
}

impl Log {
    /// Some callers read the file, and others standard error.
    pub fn error(&self, error: &Error) {
        self.write("error", error);
        if self.log.is_some() {
            let _ = writeln!(stderr(), "{NAME}: {error:#}");
        }
    }

    pub fn warn(&self, error: &Error) {
        self.write("warning", error);
    }

    fn write(&self, level: &str, error: &Error) {
        let (time, message) = (time(now()), format!("{error:#}"));
        let line = match (self.log_format.as_str(), &self.log) {
            ("json", _) => format!("{}\n", json!({"level": level, "msg": message, "time": time})),
            (_, Some(_)) => format!("time={time:?} level={level} msg={message:?}\n"),
            (_, None) => format!("{NAME}: {message}\n"),
        };
        let _ = match &self.log {
            Some(path) => (File::options().append(true).create(true).open(path))
                .and_then(|mut file| file.write_all(line.as_bytes())),
            None => stderr().write_all(line.as_bytes()),
        };
    }
}
