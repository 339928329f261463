//! See eventfd(2).

use bulkhead_base::{Errno, Mutex, Result, WaitQueue};

use super::{Events, FileOperations, Request, Seeking, Sink, Source};

const MAX_COUNT: u64 = u64::MAX - 1;
const SIZE: usize = size_of::<u64>();

pub struct EventCounter {
    count: Mutex<u64>,
    is_semaphore: bool,
    readable: WaitQueue,
    writable: WaitQueue,
}

impl EventCounter {
    /// Never waits: a counter that is full stays so.
    pub fn count_one(&self) {
        let mut count = self.count.lock();
        *count = (*count + 1).min(MAX_COUNT);
        drop(count);
        self.readable.wake_all();
    }

    pub(crate) fn new(count: u64, is_semaphore: bool) -> Self {
        let (readable, writable) = Default::default();
        Self { count: Mutex::new(count), is_semaphore, readable, writable }
    }
}

impl FileOperations for EventCounter {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        if sink.remaining() < SIZE {
            return Err(Errno::EINVAL);
        }
        let taken = request.block_on(&self.readable, || {
            let mut count = self.count.lock();
            let taken = if self.is_semaphore { (*count).min(1) } else { *count };
            *count -= taken;
            if taken == 0 { Err(Errno::EAGAIN) } else { Ok(taken) }
        })?;
        self.writable.wake_all();
        sink.put(&taken.to_ne_bytes()).map(drop)
    }

    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        let mut bytes = [0; SIZE];
        if source.remaining() < SIZE {
            return Err(Errno::EINVAL);
        }
        let result = source.take(&mut bytes).and_then(|taken| match u64::from_ne_bytes(bytes) {
            _ if taken < SIZE => Err(Errno::EFAULT),
            u64::MAX => Err(Errno::EINVAL),
            added => request.block_on(&self.writable, || {
                let mut count = self.count.lock();
                let sum = count.checked_add(added).filter(|&sum| sum <= MAX_COUNT);
                *count = sum.ok_or(Errno::EAGAIN)?;
                Ok(())
            }),
        });
        match result {
            Ok(()) => self.readable.wake_all(),
            Err(_) => source.abandon(),
        }
        result
    }

    fn seeking(&self) -> Seeking {
        Seeking::Ignored
    }

    fn poll(&self) -> Events {
        let (count, mut events) = (*self.count.lock(), Events::empty());
        events.set(Events::IN, count != 0);
        events.set(Events::OUT, count != MAX_COUNT);
        events
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.readable), Some(&self.writable)]
    }
}
