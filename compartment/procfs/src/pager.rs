//! A file with a record for each mapping. There may be megabytes of those, and many readers want
//! only the first few, so they are written as they are read.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};

use bulkhead_base::{Mutex, Result};
use bulkhead_memory::{AddressSpace, Mapping};
use bulkhead_vfs::{Caller, Entry, FileOperations, Opener, Request, Seeking, Sink};

use crate::process::Subject;
use crate::text::Text;

/// A batch ends with the record that passes this. As on Linux, a read then gets less than a page.
const BATCH_SIZE: usize = 3 << 10;

type Describe = fn(&mut Text, &Caller, &AddressSpace, &Mapping) -> Result<()>;

pub struct Pager {
    memory: Weak<AddressSpace>,
    describe: Describe,
    batch: Mutex<Batch>,
}

#[derive(Default)]
struct Batch {
    /// Where in the file its text starts.
    offset: u64,
    text: Text,
    /// The address that the next batch starts from.
    end: u64,
}

impl Pager {
    pub fn entry(subject: &Subject, describe: Describe) -> Entry {
        let subject = subject.clone();
        let open: Opener = Box::new(move |caller, _| {
            let memory = subject.open_memory(caller)?;
            Ok(Arc::new(Pager { memory, describe, batch: Mutex::default() }))
        });
        Entry::Special { permissions: 0o444, open }
    }

    /// It is empty after the last mapping, and once the program has gone.
    fn batch_after(&self, last: &Batch, caller: &Caller) -> Result<Batch> {
        let offset = last.offset + last.text.0.len() as u64;
        let mut batch = Batch { offset, text: Text::default(), end: last.end };
        if let Some(memory) = self.memory.upgrade() {
            memory.visit_mappings(last.end, &mut |mapping| {
                (self.describe)(&mut batch.text, caller, &memory, &mapping)?;
                batch.end = mapping.range.end;
                Ok(batch.text.0.len() < BATCH_SIZE)
            })?;
        }
        Ok(batch)
    }
}

impl FileOperations for Pager {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let batch = &mut *self.batch.lock();
        if request.offset == 0 || request.offset < batch.offset {
            *batch = Batch::default();
        }
        while request.offset - batch.offset >= batch.text.0.len() as u64 {
            request.caller.check_not_killed()?;
            *batch = self.batch_after(batch, request.caller)?;
            if batch.text.0.is_empty() {
                return Ok(());
            }
        }
        sink.put(&batch.text.0[(request.offset - batch.offset) as usize..]).map(drop)
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }
}
