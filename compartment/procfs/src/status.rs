//! `/proc/PID/stat`, `statm` and `status`.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Capabilities, Ids, Result};
use bulkhead_memory::Landmarks;
use bulkhead_process::{Resources, TICK, Thread, table};
use bulkhead_vfs::{Caller, Device};

use crate::mappings::total_size;
use crate::process::Subject;
use crate::text::Text;

struct Snapshot {
    thread: Arc<Thread>,
    resources: Option<Resources>,
    state: &'static str,
    thread_count: usize,
    size: u64,
    resident: u64,
}

impl Snapshot {
    fn take(subject: &Subject) -> Result<Self> {
        let thread = subject.thread()?;
        let (resources, thread_count) = (thread.resources(), thread.process.threads().len().max(1));
        let state = match resources {
            None => "Z (zombie)",
            _ if thread.process.is_stopped() => "T (stopped)",
            _ if thread.is_asleep() => "S (sleeping)",
            _ => "R (running)",
        };
        let (size, resident) = resources
            .as_ref()
            .map_or((0, 0), |Resources { memory, .. }| (total_size(memory), memory.resident()));
        Ok(Snapshot { thread, resources, state, thread_count, size, resident })
    }
}

/// What is not kept reads as zero.
pub fn stat(subject: &Subject, caller: &Caller) -> Result<Vec<u8>> {
    let Snapshot { thread, resources, state, thread_count, size, resident } =
        Snapshot::take(subject)?;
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
    let Landmarks { heap, stack, arguments, environment } =
        visible.map(|resources| resources.memory.landmarks()).unwrap_or_default();
    let cpu_time = if subject.is_whole { process.cpu_time() } else { thread.cpu_time() };
    let (nice, [ignored, caught]) =
        (thread.nice.load(Relaxed), process.ignored_and_caught_signals());

    let mut text = Text::default();
    write!(text, "{} (", thread.id())?;
    text.push(thread.name().text())?;
    write!(text, ") {} {} {group} {session} ", &state[..1], process.parent())?;
    write!(text, "{terminal} {foreground} 0 0 0 0 0 ")?;
    write!(text, "{} 0 {} 0 ", cpu_time / TICK, process.children_cpu_time() / TICK)?;
    write!(text, "{} {nice} {thread_count} 0 {} ", 20 + nice, process.started_at / TICK)?;
    write!(text, "{size} {} {} 0 0 {stack} 0 0 ", resident / PAGE_SIZE, u64::MAX)?;
    for signals in [thread.pending_signals(), thread.blocked(), ignored, caught] {
        write!(text, "{} ", signals.0 & i32::MAX as u64)?;
    }
    write!(
        text,
        "0 0 0 {} 0 0 0 0 0 0 0 0 {} ",
        exit_signal.map_or(0, |signal| signal.0),
        heap.start
    )?;
    writeln!(
        text,
        "{} {} {} {} 0",
        arguments.start, arguments.end, environment.start, environment.end
    )?;
    Ok(text.0)
}

pub fn statm(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let Snapshot { size, resident, .. } = Snapshot::take(subject)?;
    Text::of(format_args!("{} {} 0 0 0 0 0\n", size / PAGE_SIZE, resident / PAGE_SIZE))
}

pub fn status(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let Snapshot { thread, resources, state, thread_count, size, resident } =
        Snapshot::take(subject)?;
    let (process, credentials, mut text) = (&thread.process, thread.credentials(), Text::default());
    text.push(b"Name:\t")?;
    text.push_escaped(thread.name().text(), b"\\n")?;
    if let Some(resources) = &resources {
        write!(text, "\nUmask:\t{:04o}", resources.view.umask().0)?;
    }
    writeln!(text, "\nState:\t{state}\nTgid:\t{}\nPid:\t{}", process.id, thread.id())?;
    writeln!(text, "PPid:\t{}\nTracerPid:\t0", process.parent())?;
    for (name, Ids { real, effective, saved, filesystem }) in
        [("Uid", credentials.user), ("Gid", credentials.group)]
    {
        writeln!(text, "{name}:\t{real}\t{effective}\t{saved}\t{filesystem}")?;
    }
    write!(
        text,
        "FDSize:\t{}\nGroups:\t",
        resources.as_ref().map_or(0, |resources| resources.descriptors.capacity())
    )?;
    credentials.groups.iter().try_for_each(|group| write!(text, "{group} "))?;
    if resources.is_some() {
        write!(text, "\nVmSize:\t{:>8} kB\nVmRSS:\t{:>8} kB", size >> 10, resident >> 10)?;
    }
    writeln!(text, "\nThreads:\t{thread_count}")?;

    let [ignored, caught] = process.ignored_and_caught_signals();
    let signals = [
        ("SigPnd", thread.pending_signals()),
        ("ShdPnd", process.pending_signals()),
        ("SigBlk", thread.blocked()),
        ("SigIgn", ignored),
        ("SigCgt", caught),
    ];
    let Capabilities { effective, permitted, inheritable, bounding, ambient } =
        credentials.capabilities;
    let capabilities = [
        ("CapInh", inheritable),
        ("CapPrm", permitted),
        ("CapEff", effective),
        ("CapBnd", bounding),
        ("CapAmb", ambient),
    ];
    for (name, bits) in signals.map(|(name, set)| (name, set.0)).into_iter().chain(capabilities) {
        writeln!(text, "{name}:\t{bits:016x}")?;
    }
    writeln!(text, "NoNewPrivs:\t{}", u8::from(credentials.no_new_privileges))?;
    Ok(text.0)
}
