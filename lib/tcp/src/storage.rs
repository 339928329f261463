//! Where a connection's bytes wait.

use alloc::vec;
use core::ops::Range;

/// `Buffer::new` takes a `Vec` or a slice.
pub type Buffer = smoltcp::socket::tcp::SocketBuffer<'static>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Receive,
    Send,
}

/// A buffer cannot grow, so one that is to cost little while idle must be large and sparse.
pub trait Storage {
    /// Called once for each direction. The length must be a power of two. The connection drops the
    /// buffer before it drops the storage.
    fn buffer(&mut self, direction: Direction) -> Buffer;

    /// Those bytes of the buffer are about to be written. `false` if there is no memory for them.
    fn prepare(&mut self, _direction: Direction, _range: Range<usize>) -> bool {
        true
    }

    /// Nothing in that buffer will be read before it is prepared again.
    fn release(&mut self, _direction: Direction) {}
}

/// Two buffers of this size, which are there whether they are used or not.
pub struct Heap(pub usize);

impl Storage for Heap {
    fn buffer(&mut self, _: Direction) -> Buffer {
        Buffer::new(vec![0; self.0])
    }
}
