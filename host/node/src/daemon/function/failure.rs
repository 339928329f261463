//! How a function can fail, in Lambda's terms.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

use crate::state::Exit;
use crate::state::function::MAX_PAYLOAD;
use crate::text::describe_errno;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// With what the runtime has said of it.
    Reported(Vec<u8>),
    TimedOut(Duration),
    NeverReady(Duration),
    TooLarge,
    Ended(Exit),
}

impl Failure {
    /// Its type and its message.
    fn describe(&self) -> (String, String) {
        let (kind, message) = match self {
            Self::Reported(payload) => {
                let error: Value = serde_json::from_slice(payload).unwrap_or_default();
                let field = |name| error.get(name).and_then(Value::as_str).map(str::to_owned);
                let whole = || String::from_utf8_lossy(payload).into_owned();
                let kind = field("errorType").unwrap_or_else(|| "Runtime.Unknown".to_owned());
                return (kind, field("errorMessage").unwrap_or_else(whole));
            }
            Self::TimedOut(time) => (
                "Sandbox.Timedout",
                format!("Task timed out after {:.2} seconds", time.as_secs_f64()),
            ),
            Self::NeverReady(time) => (
                "Sandbox.Timedout",
                format!("Runtime did not ask for a call within {} seconds", time.as_secs()),
            ),
            Self::TooLarge => (
                "Function.ResponseSizeTooLarge",
                format!("Response is larger than the limit of {MAX_PAYLOAD} bytes"),
            ),
            Self::Ended(Exit::OutOfMemory) => {
                ("Runtime.OutOfMemory", "Runtime ran out of memory".to_owned())
            }
            Self::Ended(Exit::ExecFailed { errno }) => (
                "Runtime.InvalidEntrypoint",
                format!("Runtime cannot be executed: {}", describe_errno(*errno)),
            ),
            Self::Ended(exit) => ("Runtime.ExitError", format!("Runtime exited {}", manner(*exit))),
        };
        (kind.to_owned(), message)
    }

    pub fn into_payload(self, request_id: &str) -> Vec<u8> {
        match self {
            Self::Reported(payload) if !payload.is_empty() => payload,
            _ => {
                let (kind, message) = self.describe();
                let message = format!("RequestId: {request_id} Error: {message}");
                json!({ "errorType": kind, "errorMessage": message, "stackTrace": [] })
                    .to_string()
                    .into()
            }
        }
    }
}

fn manner(exit: Exit) -> String {
    match exit {
        Exit::Status(0) => "without answering".to_owned(),
        Exit::Status(status) => format!("with error: exit status {status}"),
        Exit::Signal(signal) => format!("with error: signal {signal}"),
        other => format!("with error: {other:?}"),
    }
}

/// Fit for a terminal.
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 1000;
        let (kind, message) = self.describe();
        let text: String = format!("{kind}: {message}").chars().take(SHOWN).collect();
        formatter.write_str(printable(text.as_bytes()).trim_end())
    }
}

pub fn printable(bytes: &[u8]) -> String {
    let mut lines = crate::text::Lines::default();
    lines.push(bytes) + &lines.finish()
}
