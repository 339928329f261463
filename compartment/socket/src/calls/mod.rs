//! The system calls on sockets that exist already.
//!
//! Each handler has its call's name and one parameter for each register.

mod connections;
mod messages;
mod options;
mod transfer;

use bulkhead_base::Result;
use bulkhead_vfs::{Caller, Fd, OpenFlags};
pub use connections::*;
pub use messages::*;
pub use options::*;
pub use transfer::*;

use crate::Socket;

/// A socket, for the length of one call.
#[derive(Clone, Copy)]
struct Call<'a> {
    caller: &'a Caller,
    socket: &'a Socket,
    nonblocking: bool,
}

#[inline(always)]
fn with_socket<T>(caller: &Caller, fd: Fd, act: impl FnOnce(Call) -> Result<T>) -> Result<T> {
    let file = caller.descriptors.get(fd)?;
    let nonblocking = file.flags().contains(OpenFlags::NONBLOCK);
    act(Call { caller, socket: Socket::of(&file)?, nonblocking })
}
