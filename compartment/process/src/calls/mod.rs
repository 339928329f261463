//! The system calls on threads, processes, signals, time and memory.
//!
//! Each handler has its call's name and one parameter for each register.

mod capabilities;
mod clocks;
mod control;
mod futex;
mod groups;
mod identity;
mod kill;
mod life;
mod memory;
mod robust;
mod scheduling;
mod signal_files;
mod signals;
mod sleep;
mod system;
mod timer_files;
mod timers;
mod usage;
mod wait;

pub use capabilities::*;
pub use clocks::*;
pub use control::*;
pub use futex::*;
pub use groups::*;
pub use identity::*;
pub use kill::*;
pub use life::*;
pub use memory::*;
pub use robust::*;
pub use scheduling::*;
pub use signal_files::*;
pub use signals::*;
pub use sleep::*;
pub use system::*;
pub use timer_files::*;
pub use timers::*;
pub use usage::*;
pub use wait::*;
