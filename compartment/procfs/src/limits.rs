//! `/proc/PID/limits`.

use alloc::vec::Vec;

use bulkhead_base::Result;
use bulkhead_process::{Limit, Resource};
use bulkhead_vfs::Caller;
use linux_raw_sys::general::RLIM_NLIMITS;

use crate::process::Subject;
use crate::text::Text;

/// In the order of their numbers, each with its unit.
const NAMES: [(&str, &str); RLIM_NLIMITS as usize] = [
    ("cpu time", "seconds"),
    ("file size", "bytes"),
    ("data size", "bytes"),
    ("stack size", "bytes"),
    ("core file size", "bytes"),
    ("resident set", "bytes"),
    ("processes", "processes"),
    ("open files", "files"),
    ("locked memory", "bytes"),
    ("address space", "bytes"),
    ("file locks", "locks"),
    ("pending signals", "signals"),
    ("msgqueue size", "bytes"),
    ("nice priority", ""),
    ("realtime priority", ""),
    ("realtime timeout", "us"),
];

pub fn limits(subject: &Subject, _: &Caller) -> Result<Vec<u8>> {
    let (thread, mut text) = (subject.thread()?, Text::default());
    writeln!(text, "{:<26}{:<21}{:<21}{:<10}", "Limit", "Soft Limit", "Hard Limit", "Units")?;
    for (number, (name, unit)) in (0..).zip(NAMES) {
        let Limit { soft, hard } = thread.process.limits.get(Resource(number));
        write!(text, "Max {name:<22}")?;
        for limit in [soft, hard] {
            match limit {
                u64::MAX => write!(text, "{:<21}", "unlimited"),
                _ => write!(text, "{limit:<21}"),
            }?;
        }
        let width = if unit.is_empty() { 0 } else { 10 };
        writeln!(text, "{unit:<width$}")?;
    }
    Ok(text.0)
}
