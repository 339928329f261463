//! Objects that processes find by a key or a name: see sysvipc(7) and mq_overview(7).
//!
//! Each handler has its call's name. Every limit is the default of Linux 6.1.
//!
//! # Lock order
//! 1. the table of processes, which is held while a process's adjustments are undone;
//! 2. a registry;
//! 3. an object, or a POSIX queue;
//! 4. the list of adjustments or of charges, a netlink socket, or a wait queue.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod posix;
pub mod system_v;

use alloc::vec::Vec;

use bulkhead_base::{Result, UserAddress};
pub use posix::calls::*;
pub use system_v::messages::{msgctl, msgget, msgrcv, msgsnd};
pub use system_v::operations::{semop, semtimedop};
pub use system_v::segments::{shmat, shmctl, shmdt, shmget};
pub use system_v::semaphores::{semctl, semget};
use zerocopy::{FromBytes, IntoBytes};

fn zeroed<T: FromBytes>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count)?;
    items.resize_with(count, T::new_zeroed);
    Ok(items)
}

/// The caller has bounded `count`.
fn read_array<T: FromBytes + IntoBytes>(address: UserAddress, count: usize) -> Result<Vec<T>> {
    let mut items = zeroed::<T>(count)?;
    address.slice(size_of_val(&items[..]))?.read(items.as_mut_bytes())?;
    Ok(items)
}
