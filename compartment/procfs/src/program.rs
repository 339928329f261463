//! The small files of `/proc/PID`: what a process was started with, and what it has set since.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::platform::memory_usage;
use bulkhead_base::{Errno, Result};
use bulkhead_memory::{AddressSpace, Landmarks};
use bulkhead_process::{Resources, ThreadName, table};
use bulkhead_vfs::Caller;

use crate::process::Subject;
use crate::text::Text;

/// As they are now, for a program may rewrite them. Empty if it has unmapped them.
fn bytes_at(memory: &AddressSpace, range: Range<u64>) -> Result<Vec<u8>> {
    let (mut bytes, size) = (Vec::new(), (range.end - range.start) as usize);
    bytes.try_reserve_exact(size)?;
    bytes.resize(size, 0);
    if memory.space.read(range.start, &mut bytes).is_err() {
        bytes.clear();
    }
    Ok(bytes)
}

pub fn command_line(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let Some(Resources { memory, .. }) = subject.thread()?.resources() else {
        return Ok(Vec::new());
    };
    let Landmarks { arguments, environment, .. } = memory.landmarks();
    let bytes = bytes_at(&memory, arguments.clone())?;
    if bytes.last().is_none_or(|&last| last == 0) {
        return Ok(bytes);
    }
    // The program has given itself a title, which may run on into the environment.
    let end = environment.end.max(arguments.end).min(arguments.start + PAGE_SIZE);
    let mut title = bytes_at(&memory, arguments.start..end)?;
    title.truncate(title.iter().position(|&byte| byte == 0).map_or(usize::MAX, |nul| nul + 1));
    Ok(title)
}

pub fn environment(memory: Option<&AddressSpace>, _: &Caller) -> Result<Vec<u8>> {
    memory.map_or(Ok(Vec::new()), |memory| bytes_at(memory, memory.landmarks().environment))
}

pub fn auxiliary_vector(memory: Option<&AddressSpace>, _: &Caller) -> Result<Vec<u8>> {
    let vector = memory.and_then(|memory| memory.landmarks().auxiliary_vector);
    Ok(vector.as_deref().unwrap_or_default().into())
}

pub fn name(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    Ok([subject.thread()?.name().text(), b"\n"].concat())
}

pub fn rename(subject: &Subject, caller: &Caller, name: &[u8]) -> Result<()> {
    let thread = subject.thread()?;
    if thread.process.id != caller.owner.process_id() {
        return Err(Errno::EINVAL);
    }
    thread.set_name(ThreadName::new(name.split(|&byte| byte == 0).next().unwrap_or(name)));
    Ok(())
}

pub fn personality(subject: &Subject, caller: &Caller) -> Result<Vec<u8>> {
    subject.inspect_if_alive(caller)?;
    Text::of(format_args!("{:08x}\n", subject.thread()?.settings().persona))
}

pub fn children(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let (thread, mut text) = (subject.thread()?, Text::default());
    for member in table::lock().members().filter(|member| member.parent_thread == thread.id()) {
        write!(text, "{} ", member.process().id)?;
    }
    Ok(text.0)
}

/// On Linux's scale, on which a process without any memory has 666.
pub fn oom_score(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let limit = memory_usage().limit;
    let thousandths = subject.thread()?.badness(limit).map(|bytes| 1000 * bytes / limit);
    Text::line(&thousandths.map_or(0, |thousandths| (1000 + thousandths) * 2 / 3))
}

pub fn expendability(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    Text::line(&subject.thread()?.settings().expendability)
}

pub fn set_expendability(subject: &Subject, _: &Caller, text: &[u8]) -> Result<()> {
    let text = text.split(|&byte| byte == 0).next().and_then(|text| str::from_utf8(text).ok());
    let number = text.and_then(|text| text.trim_ascii().parse().ok());
    subject.thread()?.process.set_expendability(number.ok_or(Errno::EINVAL)?)
}
