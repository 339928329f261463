//! The daemon's listening socket.

use std::io;
use std::os::unix::net;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};

/// Out of descriptors, `accept` fails at once until some connection closes.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Listener {
    socket: UnixListener,
    /// The same socket. Tokio's view of what is waiting lags behind the kernel's.
    direct: net::UnixListener,
}

impl Listener {
    pub fn new(direct: net::UnixListener) -> io::Result<Self> {
        direct.set_nonblocking(true)?;
        Ok(Self { socket: UnixListener::from_std(direct.try_clone()?)?, direct })
    }

    pub async fn accept(&self) -> UnixStream {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => return stream,
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// Fails unless a connection is waiting already.
    pub fn accept_now(&self) -> io::Result<UnixStream> {
        let (stream, _) = self.direct.accept()?;
        stream.set_nonblocking(true)?;
        UnixStream::from_std(stream)
    }
}
