//! Linux's threads, processes and signals, and their system calls.
//!
//! A [`Task`] is what a thread keeps to itself, a [`Thread`] is what others may see of it, and a
//! [`Process`] is what a group of them shares. The [`table`] numbers them and holds the family tree.
//!
//! Nothing is done *to* a thread. Others leave it a signal or mark it doomed, and interrupt it. It
//! attends to that on its way back to the program, when it holds no lock.
//!
//! # Lock order
//! 1. the futexes' waiters, and then the table;
//! 2. a timer, or a tracee's stop;
//! 3. a process's state;
//! 4. one of: the signal actions, a queue of pending signals, a thread's name, a process's timers,
//!    the pool of stacks; a thread's resources, and then its credentials; or a thread's settings,
//!    and then its handle;
//! 5. a wait queue.

#![cfg_attr(target_os = "none", no_std)]
#![deny(unsafe_code)]

extern crate alloc;

pub mod calls;
mod containers;
mod diversion;
mod futexes;
mod job_control;
mod life;
mod limits;
#[allow(unsafe_code)]
mod machine;
mod process;
mod seccomp;
mod secure_bits;
mod settings;
mod signal;
pub mod table;
mod task;
mod thread;
mod timers;
mod tracing;
mod watch;

pub use containers::{close_container, open_container, retire_container};
pub use job_control::Control;
pub use life::{
    EXIT_HOOK, Role, Sponsor, Start, TICK, Usage, end_compartment, end_with_main_process,
    exit_with, forget_processes, founder, launch,
};
pub use limits::{Limit, Limits, Resource};
pub use machine::{become_pod, current_asker, start_worker, working_for};
pub use process::Process;
pub use settings::Settings;
pub use signal::{Signal, SignalSet};
pub use task::{Dispatch, Task};
pub use thread::{Resources, Thread, ThreadName};
