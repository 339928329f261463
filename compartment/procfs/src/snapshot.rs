//! What `stat`, `statm` and `status` have in common.

use alloc::sync::Arc;

use bulkhead_abi::call::{Protection, SpaceUsage};
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::Result;
use bulkhead_memory::{AddressSpace, Census, Marks};
use bulkhead_process::{Resources, Thread, table};

use crate::process::Subject;

pub struct Snapshot {
    pub thread: Arc<Thread>,
    /// `None` for a zombie.
    pub resources: Option<Resources>,
    pub state: &'static str,
    pub thread_count: usize,
    pub space: SpaceUsage,
}

impl Snapshot {
    pub fn take(subject: &Subject) -> Result<Self> {
        let thread = subject.thread()?;
        let (resources, thread_count) = (thread.resources(), thread.process.threads().len().max(1));
        let tracer = table::lock().tracer_of(thread.id());
        let state = match tracer {
            _ if resources.is_none() => "Z (zombie)",
            Some((_, true)) => "t (tracing stop)",
            _ => state_of(&thread),
        };
        let space = resources.as_ref().map(|theirs| theirs.memory.usage()).unwrap_or_default();
        Ok(Snapshot { thread, resources, state, thread_count, space })
    }
}

pub const RUNNING: &str = "R (running)";

/// For a thread that has not ended.
pub fn state_of(thread: &Thread) -> &'static str {
    match thread {
        _ if thread.process.is_stopped() => "T (stopped)",
        _ if thread.is_asleep() => "S (sleeping)",
        _ => RUNNING,
    }
}

/// An address space by its uses, in bytes.
#[derive(Default)]
pub struct Breakdown {
    pub stack: u64,
    pub locked: u64,
    /// What can be executed and not written, and the part of that which is the program's own.
    pub code: u64,
    pub program: u64,
    /// Of the mappings that are not anonymous. The rest need no survey.
    pub objects: Census,
}

impl Breakdown {
    pub fn of(memory: &AddressSpace) -> Result<Self> {
        let mut sizes = Breakdown::default();
        memory.visit_mappings(0, &mut |mapping| {
            let size_if = |counts| if counts { mapping.range.end - mapping.range.start } else { 0 };
            let access = mapping.protection - Protection::READ;
            sizes.stack += size_if(mapping.marks.contains(Marks::STACK));
            sizes.locked += size_if(mapping.marks.contains(Marks::LOCKED));
            sizes.code += size_if(access == Protection::EXECUTE);
            if mapping.object.is_some() {
                memory.count_pages(&mapping, &mut sizes.objects);
            }
            Ok(true)
        })?;
        let code = memory.landmarks().code;
        sizes.program =
            code.end.wrapping_sub(code.start).min(sizes.code).next_multiple_of(PAGE_SIZE);
        Ok(sizes)
    }
}
