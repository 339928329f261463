//! The bound on slow clients: a body must keep moving, in either direction.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep_until};

const LEAST_BYTES_A_SECOND: f64 = (16 << 10) as f64;

/// Each byte earns time, but no more than the patience can be saved up.
pub struct Pace {
    patience: Duration,
    deadline: Instant,
}

impl Pace {
    pub fn new(patience: Duration) -> Self {
        Self { patience, deadline: Instant::now() + patience }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn advance(&mut self, bytes: usize) {
        let earned = Duration::from_secs_f64(bytes as f64 / LEAST_BYTES_A_SECOND);
        self.deadline = (self.deadline + earned).min(Instant::now() + self.patience);
    }
}

/// Writing fails once the client has fallen behind.
pub struct PacedWriter<'a> {
    stream: Pin<&'a mut TcpStream>,
    patience: Duration,
    /// From the first write that has to wait, until the flush that ends the answer.
    waiting: Option<(Pace, Pin<Box<Sleep>>)>,
}

impl<'a> PacedWriter<'a> {
    pub fn new(stream: &'a mut TcpStream, patience: Duration) -> Self {
        Self { stream: Pin::new(stream), patience, waiting: None }
    }
}

impl AsyncRead for PacedWriter<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(context, buffer)
    }
}

impl AsyncWrite for PacedWriter<'_> {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, patience, waiting } = &mut *self;
        let Poll::Ready(count) = stream.as_mut().poll_write_vectored(context, slices)? else {
            let (_, timer) = waiting.get_or_insert_with(|| {
                let pace = Pace::new(*patience);
                let timer = Box::pin(sleep_until(pace.deadline()));
                (pace, timer)
            });
            return timer.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()));
        };
        if let Some((pace, timer)) = waiting {
            pace.advance(count);
            timer.as_mut().reset(pace.deadline());
        }
        Poll::Ready(Ok(count))
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// So an answer's head and body leave in one write, and neither is copied.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.waiting = None;
        self.stream.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn writing_to_a_client_that_does_not_read_fails() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut writer = PacedWriter::new(&mut stream, Duration::from_millis(50));
        let error = writer.write_all(&vec![0; 256 << 20]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    }
}
