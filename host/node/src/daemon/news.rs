//! What a session tells the task that owns it.

use bulkhead_abi::call::Error;
use bulkhead_abi::launch::NoticeKind;
use tokio::sync::mpsc;

use crate::protocol::Stream;
use crate::state::{Exit, Usage};

/// Credit bounds how much of it can be waiting.
#[derive(Debug)]
pub enum News {
    Started,
    Running,
    Output(Stream, Vec<u8>),
    StdinCredit(u32),
    StdinClosed,
    NoNetwork,
    OutOfMemory,
    /// Only from a function.
    Notice(NoticeKind, Vec<u8>),
    /// The personality says so. Output may still be on its way.
    Ended(Exit),
    /// Comes after the last `Output`. It is a job's last news.
    Exited(Exit),
    /// Nothing follows any of the rest.
    Released(Usage),
    Refused(String),
    Broken(String),
    NodeLost(String),
}

pub type Mailbox = mpsc::UnboundedSender<News>;

pub fn refusal(error: u32, is_job: bool) -> String {
    let reason = match Error::from_number(error.into()) {
        Some(Error::NoMemory) => {
            "it is out of memory, or the budget is. End some compartments, or \
                                  start a larger node with `bulkhead node start --memory`"
                .to_owned()
        }
        Some(Error::LimitReached) => "it holds as many as it can, or the budget does".to_owned(),
        Some(Error::Dead) if is_job => "the compartment is not running".to_owned(),
        Some(Error::Dead) => "it has no room for the budget's reservation".to_owned(),
        Some(error) => format!("{error:?}. See `bulkhead node logs`"),
        None => format!("error {error}. See `bulkhead node logs`"),
    };
    format!("the node refused: {reason}.")
}
