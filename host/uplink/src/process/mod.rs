//! The network process.

mod control;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

/// The whole of the network process, which takes orders on its standard input until the daemon
/// closes it. Call it early in `main`, with one thread and no files open.
pub fn serve() -> io::Result<()> {
    let orders = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    while control::receive(&orders)?.is_some() {
        control::acknowledge(&orders)?;
    }
    Ok(())
}
