//! Programs ask these of their standard streams, to learn whether they are sockets.

use bulkhead_base::{Errno, Result, UserAddress};
use bulkhead_vfs::{Caller, Fd};

// GAP: nothing can make a socket, so no descriptor is one.
pub fn getsockname(
    caller: &Caller,
    fd: Fd,
    _address: UserAddress,
    _size: UserAddress,
) -> Result<()> {
    caller.descriptors.get(fd).and(Err(Errno::ENOTSOCK))
}

pub use getsockname as getpeername;
