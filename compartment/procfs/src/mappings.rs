//! `/proc/PID/maps`, `smaps` and `smaps_rollup`.

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_abi::call::Protection;
use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Errno, Result};
use bulkhead_memory::{AddressSpace, Census, Mapping, Marks, Object};
use bulkhead_vfs::{Caller, Device, Entry};

use crate::pager::Pager;
use crate::process::Subject;
use crate::text::Text;

const NAME_COLUMN: usize = 73;

/// Linux keeps shared memory in a file system of its own, which no mount shows.
const SHARED_MEMORY: Device = Device { major: 0, minor: 0xff };

const ACCESSES: [(Protection, &str, &str); 3] = [
    (Protection::READ, "r", "rd"),
    (Protection::WRITE, "w", "wr"),
    (Protection::EXECUTE, "x", "ex"),
];

const NAMES: [(Marks, &str); 4] = [
    (Marks::HEAP, "[heap]"),
    (Marks::STACK, "[stack]"),
    (Marks::VDSO, "[vdso]"),
    (Marks::CLOCK, "[vvar]"),
];

const FLAGS: [(Marks, &str); 11] = [
    (Marks::STACK.union(Marks::GROWS_DOWN), "gd"),
    (Marks::LOCKED, "lo"),
    (Marks::ON_FAULT, "lf"),
    (Marks::SEQUENTIAL, "sr"),
    (Marks::RANDOM, "rr"),
    (Marks::DONT_FORK, "dc"),
    (Marks::WIPE_ON_FORK, "wf"),
    (Marks::DONT_DUMP, "dd"),
    (Marks::HUGE, "hg"),
    (Marks::NOT_HUGE, "nh"),
    (Marks::MERGEABLE, "mg"),
];

pub fn maps(subject: &Subject) -> Entry {
    Pager::entry(subject, |text, caller, _, mapping| heading(text, caller, mapping))
}

pub fn smaps(subject: &Subject) -> Entry {
    Pager::entry(subject, details)
}

fn details(
    text: &mut Text,
    caller: &Caller,
    memory: &AddressSpace,
    mapping: &Mapping,
) -> Result<()> {
    let (mut tally, size) = (Tally::default(), mapping.range.end - mapping.range.start);
    tally.add(memory, mapping);
    heading(text, caller, mapping)?;
    text.push_sizes(&[
        ("Size:", size),
        ("KernelPageSize:", PAGE_SIZE),
        ("MMUPageSize:", PAGE_SIZE),
    ])?;
    tally.write(text, &[])?;
    text.push(b"THPeligible:    0\nVmFlags: ")?;
    let accesses = ACCESSES.iter().filter(|access| mapping.protection.contains(access.0));
    let accesses = accesses.map(|access| access.2).chain(mapping.is_shared.then_some("sh"));
    let flags = FLAGS.iter().filter(|flag| mapping.marks.intersects(flag.0)).map(|flag| flag.1);
    accesses.chain(flags).try_for_each(|flag| write!(text, "{flag} "))?;
    text.push(b"\n")
}

pub fn rollup(memory: Option<&AddressSpace>, caller: &Caller) -> Result<Vec<u8>> {
    let (mut tally, mut text, mut whole) = (Tally::default(), Text::default(), None::<Range<u64>>);
    let memory = memory.ok_or(Errno::ESRCH)?;
    memory.visit_mappings(0, &mut |mapping| {
        tally.add(memory, &mapping);
        whole.get_or_insert(mapping.range.clone()).end = mapping.range.end;
        caller.check_not_killed().map(|()| true)
    })?;
    let Some(Range { start, end }) = whole else { return Ok(text.0) };
    write!(text, "{start:08x}-{end:08x} ---p 00000000 00:00 0 ")?;
    push_name(&mut text, 0, b"[rollup]")?;
    let Census { anonymous_share, stored_share, .. } = tally.census;
    tally.write(
        &mut text,
        &[("Pss_Anon:", anonymous_share), ("Pss_File:", 0), ("Pss_Shmem:", stored_share)],
    )?;
    Ok(text.0)
}

fn heading(text: &mut Text, caller: &Caller, mapping: &Mapping) -> Result<()> {
    let (device, inode, name) = match mapping.object {
        Some(Object::File(file, _)) => {
            let (status, path) = (file.status(), file.location().path(&caller.view));
            (status.device, status.number, path.unwrap_or_default())
        }
        Some(Object::Shared { memory, .. }) => {
            let name = match memory.key {
                Some(key) => Text::of(format_args!("/SYSV{key:08x} (deleted)"))?,
                None => b"/dev/zero (deleted)".into(),
            };
            (SHARED_MEMORY, memory.number, name)
        }
        None => {
            let name = NAMES.iter().find(|name| mapping.marks.contains(name.0));
            let label = mapping.label.map(|label| [b"[anon:", label, b"]"].concat());
            (Device::default(), 0, name.map(|name| name.1.into()).or(label).unwrap_or_default())
        }
    };
    let (start, Device { major, minor }) = (text.0.len(), device);
    write!(text, "{:08x}-{:08x} ", mapping.range.start, mapping.range.end)?;
    for (access, letter, _) in ACCESSES {
        text.push(if mapping.protection.contains(access) { letter.as_bytes() } else { b"-" })?;
    }
    text.push(if mapping.is_shared { b"s" } else { b"p" })?;
    write!(text, " {:08x} {major:02x}:{minor:02x} {inode} ", mapping.offset)?;
    push_name(text, start, &name)
}

/// Ends the line that began at `start`.
fn push_name(text: &mut Text, start: usize, name: &[u8]) -> Result<()> {
    if !name.is_empty() {
        let padding = NAME_COLUMN.saturating_sub(text.0.len() - start);
        write!(text, "{:padding$}", "")?;
        text.push_escaped(name, b"\\012")?;
    }
    text.push(b"\n")
}

#[derive(Default)]
struct Tally {
    census: Census,
    locked: u64,
}

impl Tally {
    fn proportional(&self) -> u64 {
        self.census.anonymous_share + self.census.stored_share
    }

    fn add(&mut self, memory: &AddressSpace, mapping: &Mapping) {
        let before = self.proportional();
        memory.count_pages(mapping, &mut self.census);
        if mapping.marks.contains(Marks::LOCKED) {
            self.locked += self.proportional() - before;
        }
    }

    /// Only the image's pages are clean, since no other has a second place to be in. Nobody pays for
    /// those, so they are in nobody's proportional size.
    fn write(&self, text: &mut Text, shares: &[(&str, u64)]) -> Result<()> {
        let Census { sealed, stored, anonymous, exclusive, .. } = self.census;
        let (resident, proportional) = (self.census.resident(), self.proportional());
        text.push_sizes(&[
            ("Rss:", resident),
            ("Pss:", proportional),
            ("Pss_Dirty:", proportional),
        ])?;
        text.push_sizes(shares)?;
        text.push_sizes(&[
            ("Shared_Clean:", sealed),
            ("Shared_Dirty:", stored + anonymous - exclusive),
            ("Private_Clean:", 0),
            ("Private_Dirty:", exclusive),
            ("Referenced:", resident),
            ("Anonymous:", anonymous),
            ("LazyFree:", 0),
            ("AnonHugePages:", 0),
            ("Shared_Hugetlb:", 0),
            ("Private_Hugetlb:", 0),
            ("Swap:", 0),
            ("SwapPss:", 0),
            ("Locked:", self.locked),
        ])
    }
}
