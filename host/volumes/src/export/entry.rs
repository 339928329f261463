//! The headers of an export. They keep large numbers in GNU's base 256, and not in PAX records.

use std::io::{self, Write};

use bulkhead_abi::fuse::Attributes;
use bulkhead_pax::{Entry, EntryType};

pub fn describe(kind: EntryType, attributes: &Attributes) -> io::Result<Entry> {
    let &Attributes { mode, uid, gid, device, seconds, nanoseconds, .. } = attributes;
    let mut entry = Entry::blank(kind);
    entry.header.set_mode(mode & 0o7777);
    entry.header.set_uid(uid.into());
    entry.header.set_gid(gid.into());
    entry.header.set_device_major(device >> 8 & 0xfff)?;
    entry.header.set_device_minor(device & 0xff | device >> 12 & 0xfff00)?;
    entry.header.set_mtime(seconds[1].max(0) as u64);
    if seconds[1] < 0 || nanoseconds[1] != 0 {
        entry.set_time(seconds[1], nanoseconds[1]);
    }
    Ok(entry)
}

/// The caller then writes `size` bytes, and pads them.
pub fn begin(mut entry: Entry, size: u64, out: &mut impl Write) -> io::Result<()> {
    entry.header.set_size(size);
    entry.write_header_with(describe(EntryType::XHeader, &Attributes::default())?, out)
}
