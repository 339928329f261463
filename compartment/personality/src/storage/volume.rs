//! The way to a volume's file server: one desk, and a Gate.

use bulkhead_abi::call::{self, Handle, MemoryKind};
use bulkhead_abi::channel::SessionEntry;
use bulkhead_abi::fuse::MAX_DATA;
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_abi::storage::{DESK_OFFSET, EPOCH_OFFSET, VOLUME_SESSION_SIZE};
use bulkhead_base::platform::{budget, memory_usage};
use bulkhead_base::{Errno, Mutex, Pages, Result};
use bulkhead_task::{Capability, Error, Gate, Memory};
use bulkhead_vfs::{Message, Service, Sink, accept_from, as_memory};
use zerocopy::IntoBytes;

pub struct Volume {
    desk: Pages,
    /// Whoever holds it has the desk.
    gate: Mutex<Gate>,
    most_data: usize,
}

fn knock(gate: &Gate, length: usize, handle: Handle) -> Result<()> {
    let mut message = call::Message::default();
    (message.words[0], message.handles[0]) = (length as u64, handle);
    match gate.call(message).map(|answer| Error::from_number(answer.words[0])) {
        Ok(None) => Ok(()),
        Ok(Some(Error::NoMemory)) => Err(Errno::ENOMEM),
        _ => Err(Errno::ENOTCONN),
    }
}

impl Volume {
    pub fn connect(entry: &SessionEntry) -> Result<Self> {
        let gate = Gate::adopt(entry.doorbell);
        let desk = Memory::new(&budget(), VOLUME_SESSION_SIZE, MemoryKind::Shared)?;
        knock(&gate, 0, desk.handle())?;
        // The desk keeps each page that it has used.
        let most_data = (memory_usage().limit / 32).clamp(128 << 10, MAX_DATA as u64) as usize;
        let most_data = most_data - most_data % PAGE_SIZE as usize;
        Ok(Volume { desk: Pages::adopt(desk), gate: Mutex::new(gate), most_data })
    }

    fn exchange(&self, message: Message, answer: Option<&mut Sink>) -> Result<()> {
        let gate = self.gate.lock();
        let length = message.put_on(&self.desk, DESK_OFFSET).map_err(as_memory)?;
        // From then on nothing that has been cached holds.
        let expire = |_: &Errno| {
            _ = self.desk.write(EPOCH_OFFSET, (self.epoch().wrapping_add(1 << 32)).as_bytes())
        };
        knock(&gate, length, Handle::NONE).inspect_err(expire)?;
        answer.map_or(Ok(()), |answer| accept_from(&self.desk, DESK_OFFSET, answer))
    }
}

impl Service for Volume {
    fn most_data(&self) -> usize {
        self.most_data
    }

    fn epoch(&self) -> u64 {
        let mut epoch = 0u64;
        // It cannot fail, since that page exists.
        let _ = self.desk.read(EPOCH_OFFSET, epoch.as_mut_bytes());
        epoch
    }

    fn call(&self, message: Message, answer: &mut Sink) -> Result<()> {
        self.exchange(message, Some(answer))
    }

    fn post(&self, message: Message) {
        let _ = self.exchange(message, None);
    }
}
