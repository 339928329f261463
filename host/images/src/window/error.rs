//! What can go wrong with the window. None of it harms the store.

use crate::DiskError;

#[derive(Debug, thiserror::Error)]
pub enum WindowError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("the image window cannot have {0} bytes; give a multiple of 2 MiB")]
    BadSize(u64),
    #[error("the image has {image} bytes, and the image window only {window}; use a smaller image")]
    TooLarge { image: u64, window: u64 },
    #[error("the image window is full of images that are in use; stop some compartments")]
    Full,
    /// Stopping compartments would not help.
    #[error(
        "the image window is full, and an emulated node cannot reuse space that it has seen; run \
         `bulkhead node stop` and try again"
    )]
    NeedsNodeRestart,
    #[error(
        "the running node's image window is damaged, or belongs to another version of Bulkhead; \
         run `bulkhead node stop` and try again"
    )]
    Unusable,
    #[error("another node is using the image window; run `bulkhead node stop` and try again")]
    AlreadyAttached,
}
