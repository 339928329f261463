//! POSIX's message queues. Each is a file in `/dev/mqueue`, which gives it a name and permissions.

pub(crate) mod calls;
mod notification;
mod queue;

pub const MOST_QUEUES: usize = 256;
/// These two are also what a queue gets if its maker does not choose.
pub const MOST_MESSAGES: usize = 10;
pub const LONGEST_MESSAGE: usize = 8192;
