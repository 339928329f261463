//! A terminal whose keyboard and screen are a session's `Stdin` and `Stdout`.

use alloc::sync::Arc;

use bulkhead_abi::channel::Lane;
use bulkhead_base::{Errno, Result};
use bulkhead_terminal::{Master, WindowSize};
use bulkhead_vfs::{Caller, OpenFile, Sink, Source};

use super::Session;

pub struct Console {
    pub master: Master,
    session: Arc<Session>,
    has_keyboard: bool,
}

impl Console {
    /// Also returns the slave.
    pub fn open(
        caller: &Caller,
        session: &Arc<Session>,
        has_keyboard: bool,
    ) -> Result<(Self, Arc<OpenFile>)> {
        let (master, slave) = Master::with_slave(caller)?;
        master.changed().add(session.clone());
        Ok((Console { master, session: session.clone(), has_keyboard }, slave))
    }

    /// The rows are the high half.
    pub fn resize(&self, size: u32) {
        self.master.resize(WindowSize {
            rows: (size >> 16) as u16,
            columns: size as u16,
            pixels: [0; 2],
        });
    }

    /// Moves some bytes each way, and returns whether no output is left. Typing asks for attention
    /// again, so other sessions get their turn in between.
    pub fn pump(&self) -> bool {
        if self.has_keyboard {
            // Each failure leaves the bytes in the ring. As with Docker, their end means nothing.
            let _ = self.master.type_in(|keys| {
                let mut sink = Sink::own(keys);
                self.session.ring(Lane::Stdin).read(&mut sink).map(|()| sink.done())
            });
        }
        let left = self.master.show(|output| {
            let mut source = Source::own(output);
            match self.session.ring(Lane::Stdout).write(&mut source, 1) {
                Ok(()) | Err(Errno::EAGAIN) => Ok(source.done()),
                Err(errno) => Err(errno),
            }
        });
        // Nobody is looking any more.
        left.inspect_err(|_| self.master.hang_up()).unwrap_or(0) == 0
    }
}
