//! The system calls on threads, processes, signals, time and memory.
//!
//! Each handler has its call's name and one parameter for each register.

mod capabilities;
mod clocks;
mod control;
mod filters;
mod foreign_memory;
mod futex;
mod groups;
mod identity;
mod kill;
mod life;
mod memory;
mod names;
mod policies;
mod posix_timers;
mod priorities;
mod process_files;
mod scheduling;
mod sharing;
mod signal_files;
mod signals;
mod sleep;
mod system;
mod timer_files;
mod timers;
mod tracing;
mod usage;
mod wait;

pub use capabilities::*;
pub use clocks::*;
pub use control::*;
pub use filters::*;
pub use foreign_memory::*;
pub use futex::*;
pub use groups::*;
pub use identity::*;
pub use kill::*;
pub use life::*;
pub use memory::*;
pub use names::*;
pub use policies::*;
pub use posix_timers::*;
pub use priorities::*;
pub use process_files::*;
pub use scheduling::*;
pub use sharing::*;
pub use signal_files::*;
pub use signals::*;
pub use sleep::*;
pub use system::*;
pub use timer_files::*;
pub use timers::*;
pub use tracing::*;
pub use usage::*;
pub use wait::*;
