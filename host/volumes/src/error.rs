use std::io;
use std::path::PathBuf;

/// Each is fit to show the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no such volume: {}", .0.escape_debug())]
    NotFound(String),
    #[error(
        "the volume {0} is in use by a running compartment; stop that first, or copy from it with \
         `bulkhead cp`"
    )]
    Served(String),
    #[error("the volume {0} is being exported; wait until that has ended")]
    Exporting(String),
    #[error("the volume {0} has no file server, since no running compartment uses it")]
    NotServed(String),
    #[error("cannot {action} the volume {name}: {reason}")]
    Failed { action: &'static str, name: String, reason: String },
    #[error("cannot read {}: {cause}", path.display())]
    Listing { path: PathBuf, cause: io::Error },
    #[error("cannot write the archive: {0}")]
    Output(io::Error),
}

impl Error {
    pub(crate) fn failed(action: &'static str, name: &str, reason: impl ToString) -> Self {
        Self::Failed { action, name: name.to_owned(), reason: reason.to_string() }
    }
}
