//! What every part of the personality stands on: errors, program memory, locks and time.
//!
//! On the host, [`platform`] stands in for the kernel, so that the crates above have unit tests.

#![cfg_attr(target_os = "none", no_std)]

extern crate alloc;

mod argument;
pub mod clock;
pub mod container;
mod credentials;
mod errno;
mod lock;
mod once;
#[cfg_attr(not(target_os = "none"), path = "platform_hosted.rs")]
pub mod platform;
pub mod random;
pub mod timer;
mod user;
mod vectors;
mod wait;

pub use argument::{Argument, Form, Names};
pub use clock::Deadline;
pub use container::Container;
pub use credentials::{Capabilities, Credentials, Ids};
pub use errno::{Errno, Result};
pub use lock::{Mutex, MutexGuard};
pub use once::Once;
pub use platform::Pages;
pub use user::{Input, Output, UserAddress, UserPointer, UserSlice, UserString};
pub use vectors::IoVector;
pub use wait::{Sleeper, WaitQueue, Wake};
