//! Open synthetic files.

use alloc::vec::Vec;

use bulkhead_base::{Errno, Mutex, Result};

use super::{FileOperations, Request, Seeking, Sink};
use crate::node::Body;

/// Keeps the text between reads, so that its pieces fit together.
#[derive(Default)]
pub(super) struct Text(Mutex<Option<Vec<u8>>>);

impl FileOperations for Text {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let Body::Text(generate) = &request.file.node().body else { return Err(Errno::EINVAL) };
        let mut kept = self.0.lock();
        let text = match &*kept {
            Some(text) if request.offset != 0 => text,
            _ => kept.insert(generate(request.caller)?),
        };
        sink.put(text.get(request.offset as usize..).unwrap_or_default()).map(drop)
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }
}
