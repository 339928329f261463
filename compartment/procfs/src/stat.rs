//! `/proc/PID/stat`, `statm`, `schedstat` and `io`.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::Result;
use bulkhead_memory::Landmarks;
use bulkhead_process::{Resource, TICK, table};
use bulkhead_vfs::{Caller, Device};
use linux_raw_sys::general::RLIMIT_RSS;

use crate::process::Subject;
use crate::snapshot::{Breakdown, Snapshot};
use crate::text::Text;

fn push_fields(text: &mut Text, fields: &[u64]) -> Result<()> {
    fields.iter().try_for_each(|field| write!(text, " {field}"))
}

/// No fault waits for a disk, so none is major.
// GAP: the CPU that a thread last ran on is not known, and reads as the first that it may use.
pub fn stat(subject: &Subject, caller: &Caller) -> Result<Vec<u8>> {
    let Snapshot { thread, resources, state, thread_count, space } = Snapshot::take(subject)?;
    let process = &thread.process;
    let (group, session, exit_signal) = table::lock()
        .member(process.id)
        .map(|member| (member.group, member.session, member.exit_signal))?;
    let (terminal, foreground) =
        table::lock().control_by(process.id).map_or((0, -1i64), |control| {
            let Device { major, minor } = control.terminal;
            (minor & 0xff | major << 8 | minor >> 8 << 20, control.foreground.into())
        });
    let visible = resources.filter(|_| thread.may_be_inspected_by(caller));
    let Landmarks { code, data, heap, stack, arguments, environment, .. } =
        visible.map(|resources| resources.memory.landmarks()).unwrap_or_default();
    let own = if subject.is_whole { process.usage() } else { thread.usage() };
    let (children, settings) = (process.children_usage(), thread.settings());
    let (nice, [ignored, caught]) =
        (thread.nice.load(Relaxed), process.ignored_and_caught_signals());
    let signals = [thread.pending_signals(), thread.blocked(), ignored, caught];

    let mut text = Text::default();
    write!(text, "{} (", thread.id())?;
    text.push(thread.name().text())?;
    write!(text, ") {} {} {group} {session} ", &state[..1], process.parent())?;
    write!(text, "{terminal} {foreground} 0")?;
    push_fields(&mut text, &[own.page_faults, children.page_faults, 0, 0])?;
    push_fields(&mut text, [own.ticks(), children.ticks()].as_flattened())?;
    write!(text, " {} {nice} {thread_count} 0 {}", 20 + nice, process.started_at / TICK)?;
    let resident_limit = process.limits.get(Resource(RLIMIT_RSS)).soft;
    push_fields(&mut text, &[space.mapped, space.resident / PAGE_SIZE, resident_limit])?;
    push_fields(&mut text, &[code.start, code.end, stack, 0, 0])?;
    push_fields(&mut text, &signals.map(|signals| signals.0 & i32::MAX as u64))?;
    let leads = thread.id() == process.id;
    let exit_signal = if leads { exit_signal.map_or(0, |signal| signal.0 as i32) } else { -1 };
    write!(text, " {} 0 0 {exit_signal}", u8::from(thread.is_asleep()))?;
    write!(text, " {} 0 {} 0 0 0", settings.cpus.trailing_zeros(), settings.policy)?;
    push_fields(&mut text, &[data.start, data.end, heap.start, arguments.start, arguments.end])?;
    push_fields(&mut text, &[environment.start, environment.end, 0])?;
    text.push(b"\n").map(|()| text.0)
}

pub fn statm(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let Snapshot { resources, space, .. } = Snapshot::take(subject)?;
    let sizes = resources.map(|resources| Breakdown::of(&resources.memory)).transpose()?;
    let Breakdown { stack, program, objects, .. } = sizes.unwrap_or_default();
    let sizes = [
        space.mapped,
        space.resident,
        objects.sealed + objects.stored,
        program,
        space.writable + stack,
    ];
    let [size, resident, shared, code, data] = sizes.map(|bytes| bytes / PAGE_SIZE);
    Text::of(format_args!("{size} {resident} {shared} {code} 0 {data} 0\n"))
}

// GAP: the time spent waiting for a CPU is not kept.
pub fn schedstat(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let usage = subject.thread()?.usage();
    Text::of(format_args!("{} 0 {}\n", usage.cpu_time(), usage.sleeps + usage.preemptions + 1))
}

/// Nothing reaches a disk.
pub fn io(subject: &Subject, caller: &Caller) -> Result<Vec<u8>> {
    subject.inspect_if_alive(caller)?;
    let thread = subject.thread()?;
    let usage = match subject.is_whole {
        true => thread.process.usage().and(thread.process.children_usage()),
        false => thread.usage(),
    };
    Text::counters(&[
        ("rchar:", usage.reads.bytes),
        ("wchar:", usage.writes.bytes),
        ("syscr:", usage.reads.calls),
        ("syscw:", usage.writes.calls),
        ("read_bytes:", 0),
        ("write_bytes:", 0),
        ("cancelled_write_bytes:", 0),
    ])
}
