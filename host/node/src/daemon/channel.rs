//! Writing to the node, which the daemon's own thread and the folders' threads take turns at.
//!
//! A reply that went by way of the daemon's thread would have to wake that first.

use std::io::{self, ErrorKind, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;

use super::outbox::Outbox;

/// Whoever holds the lock writes whole frames.
#[derive(Clone, Default)]
pub struct Channel(Arc<Mutex<Option<UnixStream>>>);

impl Channel {
    /// The socket does not block, and is the one that `drain` is given.
    pub async fn open(&self, descriptor: BorrowedFd<'_>) {
        *self.0.lock().await = descriptor.try_clone_to_owned().ok().map(UnixStream::from);
    }

    pub async fn drain(
        &self,
        outbox: &Outbox,
        mut socket: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        while let Some(frames) = outbox.next().await {
            let _turn = self.0.lock().await;
            socket.write_all(&frames).await?;
        }
        Ok(())
    }

    /// For any thread but the daemon's own. It waits for as long as the node lives and does not read.
    pub fn send(&self, mut frames: &[u8]) -> io::Result<()> {
        if frames.is_empty() {
            return Ok(());
        }
        let turn = self.0.blocking_lock();
        let mut socket = turn.as_ref().ok_or(ErrorKind::NotConnected)?;
        while !frames.is_empty() {
            match socket.write(frames) {
                Ok(count) => frames = &frames[count..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    retry_on_intr(|| poll(&mut [PollFd::new(socket, PollFlags::OUT)], None))?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
