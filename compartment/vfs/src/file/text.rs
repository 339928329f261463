//! Open synthetic files.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_image::PAGE_SIZE;

use super::{FileOperations, Request, Seeking, Sink, Source};
use crate::node::Body;
use crate::{Acceptor, Generator};

/// Keeps the text between reads, so that its pieces fit together.
#[derive(Default)]
pub(super) struct Text(Mutex<Option<Vec<u8>>>);

impl Text {
    fn give(&self, generate: &Generator, request: &Request, sink: &mut Sink) -> Result<()> {
        let mut kept = self.0.lock();
        let text = match &*kept {
            Some(text) if request.offset != 0 => text,
            _ => kept.insert(generate(request.caller)?),
        };
        sink.put(text.get(request.offset as usize..).unwrap_or_default()).map(drop)
    }
}

impl FileOperations for Text {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        let Body::Text(generate) = &request.file.node().body else { return Err(Errno::EINVAL) };
        self.give(generate, request, sink)
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }
}

/// A text that each write replaces, wherever the position is.
pub(crate) struct Setting {
    text: Text,
    handlers: Arc<(Generator, Acceptor)>,
}

impl Setting {
    pub fn new(handlers: Arc<(Generator, Acceptor)>) -> Self {
        Self { text: Text::default(), handlers }
    }
}

impl FileOperations for Setting {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        self.text.give(&self.handlers.0, request, sink)
    }

    /// What lies beyond the first page counts as written, and is not looked at.
    fn write(&self, request: &mut Request, source: &mut Source) -> Result<()> {
        let mut page = [0; PAGE_SIZE as usize];
        let length = source.take(&mut page)?;
        source.discard();
        (self.handlers.1)(request.caller, &page[..length]).inspect_err(|_| source.abandon())
    }

    fn seeking(&self) -> Seeking {
        Seeking::Positioned
    }
}
