//! `/proc/PID/status`.

use alloc::vec::Vec;

use bulkhead_abi::call::SpaceUsage;
use bulkhead_base::{Capabilities, Ids, Result};
use bulkhead_memory::AddressSpace;
use bulkhead_process::{Thread, table};
use bulkhead_vfs::Caller;

use crate::process::Subject;
use crate::snapshot::{Breakdown, Snapshot};
use crate::text::{CpuList, CpuMask, Text};

pub fn status(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let Snapshot { thread, resources, state, thread_count, space } = Snapshot::take(subject)?;
    let (process, credentials, mut text) = (&thread.process, thread.credentials(), Text::default());
    text.push(b"Name:\t")?;
    text.push_escaped(thread.name().text(), b"\\n")?;
    if let Some(resources) = &resources {
        write!(text, "\nUmask:\t{:04o}", resources.view.umask().0)?;
    }
    writeln!(text, "\nState:\t{state}\nTgid:\t{}\nNgid:\t0\nPid:\t{}", process.id, thread.id())?;
    let tracer = table::lock().tracer_of(thread.id()).map_or(0, |(tracer, _)| tracer);
    writeln!(text, "PPid:\t{}\nTracerPid:\t{tracer}", process.parent())?;
    for (name, Ids { real, effective, saved, filesystem }) in
        [("Uid", credentials.user), ("Gid", credentials.group)]
    {
        writeln!(text, "{name}:\t{real}\t{effective}\t{saved}\t{filesystem}")?;
    }
    let slots = resources.as_ref().map_or(0, |resources| resources.descriptors.capacity());
    write!(text, "FDSize:\t{slots}\nGroups:\t")?;
    credentials.groups.iter().try_for_each(|group| write!(text, "{group} "))?;
    let (group, session) =
        table::lock().member(process.id).map(|member| (member.group, member.session))?;
    writeln!(text, "\nNStgid:\t{}\nNSpid:\t{}", process.id, thread.id())?;
    writeln!(text, "NSpgid:\t{group}\nNSsid:\t{session}")?;
    if let Some(resources) = &resources {
        push_memory(&mut text, &resources.memory, space)?;
    }
    writeln!(text, "Threads:\t{thread_count}")?;
    push_sets(&mut text, &thread)?;
    writeln!(text, "NoNewPrivs:\t{}", u8::from(credentials.no_new_privileges))?;
    let (mode, filters) = thread.seccomp_status();
    writeln!(text, "Seccomp:\t{mode}\nSeccomp_filters:\t{filters}")?;

    let (cpus, usage) = (thread.settings().cpus, thread.usage());
    writeln!(text, "Cpus_allowed:\t{}\nCpus_allowed_list:\t{}", CpuMask(cpus), CpuList(cpus))?;
    text.push(b"Mems_allowed:\t00000000,00000001\nMems_allowed_list:\t0\n")?;
    writeln!(text, "voluntary_ctxt_switches:\t{}", usage.sleeps)?;
    writeln!(text, "nonvoluntary_ctxt_switches:\t{}", usage.preemptions)?;
    Ok(text.0)
}

fn push_memory(text: &mut Text, memory: &AddressSpace, space: SpaceUsage) -> Result<()> {
    let Breakdown { stack, locked, code, program, objects } = Breakdown::of(memory)?;
    let sizes = [
        ("VmPeak", space.peak_mapped),
        ("VmSize", space.mapped),
        ("VmLck", locked),
        ("VmPin", 0),
        ("VmHWM", space.peak_resident),
        ("VmRSS", space.resident),
        // GAP: untouched pages that were only read count too, though they take no memory.
        ("RssAnon", space.resident.saturating_sub(objects.sealed + objects.stored)),
        ("RssFile", objects.sealed),
        ("RssShmem", objects.stored),
        ("VmData", space.writable),
        ("VmStk", stack),
        ("VmExe", program),
        ("VmLib", code - program),
        ("VmSwap", 0),
        ("HugetlbPages", 0),
    ];
    sizes.iter().try_for_each(|(name, bytes)| writeln!(text, "{name}:\t{:>8} kB", bytes >> 10))
}

/// Those of signals, and then of capabilities.
fn push_sets(text: &mut Text, thread: &Thread) -> Result<()> {
    let [ignored, caught] = thread.process.ignored_and_caught_signals();
    let Capabilities { effective, permitted, inheritable, bounding, ambient } =
        thread.credentials().capabilities;
    let sets = [
        ("SigPnd", thread.pending_signals().0),
        ("ShdPnd", thread.process.pending_signals().0),
        ("SigBlk", thread.blocked().0),
        ("SigIgn", ignored.0),
        ("SigCgt", caught.0),
        ("CapInh", inheritable),
        ("CapPrm", permitted),
        ("CapEff", effective),
        ("CapBnd", bounding),
        ("CapAmb", ambient),
    ];
    sets.iter().try_for_each(|(name, bits)| writeln!(text, "{name}:\t{bits:016x}"))
}
