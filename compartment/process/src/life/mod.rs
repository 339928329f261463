//! How threads and processes begin and end.

mod clone;
mod ending;
mod exec;
mod exit;
mod init;
mod launch;
mod news;
mod out_of_memory;
mod privileges;
mod request;
mod script;
mod usage;
mod waiting;

pub(crate) use clone::VforkWait;
pub(crate) use ending::Life;
pub use ending::{end_compartment, end_with_main_process, exit_with, forget_processes};
pub use exit::EXIT_HOOK;
pub use launch::{Role, Sponsor, Start, founder, launch};
pub(crate) use news::Status;
pub use news::TICK;
pub(crate) use out_of_memory::{free_some_memory, is_full};
pub(crate) use request::{CloneFlags, CloneRequest};
pub use usage::{Meter, Usage};
pub(crate) use waiting::{Children, Collected, Wait, WaitOptions};
