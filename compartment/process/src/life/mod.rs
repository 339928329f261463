//! How threads and processes begin and end.

mod clone;
mod exec;
mod exit;
mod first;
mod news;
mod out_of_memory;
mod script;

pub(crate) use clone::{CloneFlags, CloneRequest, VforkWait};
pub(crate) use first::end_first_process;
pub use first::{FirstProgram, end_compartment, start_first_process};
pub use news::TICK;
pub(crate) use news::{Status, Usage};
pub(crate) use out_of_memory::free_some_memory;
