//! `/proc/PID/maps`.

use alloc::vec::Vec;

use bulkhead_abi::call::{MapFlags, Protection};
use bulkhead_base::Result;
use bulkhead_memory::{AddressSpace, Mapped};
use bulkhead_vfs::Caller;

use crate::process::Subject;
use crate::text::Text;

const NAME_COLUMN: usize = 73;

pub fn maps(subject: &Subject, caller: &Caller) -> Result<Vec<u8>> {
    let mut text = Text::default();
    if let Some(resources) = subject.inspect_if_alive(caller)? {
        resources.memory.visit_mappings(|mapped| line(&mut text, mapped))?;
    }
    Ok(text.0)
}

fn line(text: &mut Text, Mapped { info, name }: Mapped) -> Result<()> {
    let start = text.0.len();
    write!(text, "{:08x}-{:08x} ", info.start, info.end)?;
    for (access, letter) in
        [(Protection::READ, b"r"), (Protection::WRITE, b"w"), (Protection::EXECUTE, b"x")]
    {
        text.push(if info.protection.contains(access) { letter } else { b"-" })?;
    }
    text.push(if info.flags.contains(MapFlags::SHARED) { b"s" } else { b"p" })?;
    write!(
        text,
        " {:08x} {:02x}:{:02x} {} ",
        info.offset, name.device.major, name.device.minor, name.inode
    )?;
    if !name.path.is_empty() {
        let padding = NAME_COLUMN.saturating_sub(text.0.len() - start);
        write!(text, "{:padding$}", "")?;
        text.push_escaped(&name.path, b"\\012")?;
    }
    text.push(b"\n")
}

pub fn total_size(memory: &AddressSpace) -> u64 {
    let mut total = 0;
    let Ok(()) = memory.visit_mappings::<core::convert::Infallible>(|Mapped { info, .. }| {
        total += info.end - info.start;
        Ok(())
    });
    total
}
