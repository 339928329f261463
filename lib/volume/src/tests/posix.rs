//! What POSIX asks of names, times and holes.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use alloc::{format, vec};

use bulkhead_abi::fuse::{Listed, Operation, ROOT, Transfer};
use linux_raw_sys::errno::*;
use linux_raw_sys::general::{
    O_APPEND, RENAME_EXCHANGE, RENAME_NOREPLACE, SEEK_DATA, SEEK_HOLE, XATTR_CREATE, XATTR_REPLACE,
};
use zerocopy::{FromBytes, IntoBytes};

use super::audit::audit;
use super::rig::{MIB, Rig, parse};

#[test]
fn rename_keeps_the_tree_a_tree() {
    let mut rig = Rig::new(8 * MIB, 32);
    let a = rig.mkdir(ROOT, "a").unwrap();
    let b = rig.mkdir(a, "b").unwrap();
    rig.mkdir(ROOT, "empty").unwrap();
    let (file, _) = rig.create(ROOT, "file").unwrap();
    for (from, to, flags, errno) in [
        ((ROOT, "a"), (b, "c"), 0, EINVAL),
        ((a, "b"), (ROOT, "a"), RENAME_EXCHANGE, EINVAL),
        ((a, "b"), (ROOT, "a"), 0, ENOTEMPTY),
        ((ROOT, "empty"), (ROOT, "a"), 0, ENOTEMPTY),
        ((ROOT, "a"), (ROOT, "file"), 0, ENOTDIR),
        ((ROOT, "file"), (ROOT, "empty"), 0, EISDIR),
        ((ROOT, "file"), (ROOT, "a"), RENAME_NOREPLACE, EEXIST),
        ((ROOT, "file"), (ROOT, "none"), RENAME_EXCHANGE, ENOENT),
        ((ROOT, "file"), (ROOT, &"n".repeat(256)), 0, ENAMETOOLONG),
    ] {
        assert_eq!(rig.rename(from, to, flags), Err(errno));
    }
    rig.rename((a, "b"), (ROOT, "file"), RENAME_EXCHANGE).unwrap();
    assert_eq!((rig.lookup(a, "b"), rig.lookup(b, "..")), (Ok(file), Ok(ROOT)));
    rig.rename((ROOT, "a"), (ROOT, "file"), 0).unwrap();
    assert_eq!((rig.attributes(b).unwrap().links, rig.mkdir(b, "late")), (0, Err(ENOENT)));
    rig.server.commit().unwrap();
    audit(rig.image());
}

#[test]
fn a_listing_sees_each_name_once_while_names_go() {
    let mut rig = Rig::new(64 * MIB, 32);
    let name = |number| format!("{number:0250}");
    (0..2500).for_each(|number| _ = rig.mkdir(ROOT, &name(number)).unwrap());
    assert_eq!(rig.server.volume().tree.height(), 3);
    rig.server.connect(1, false);
    rig.server.commit().unwrap();
    let handle = parse(rig.call(Operation::OpenDirectory, ROOT, &[&[0; 8]]).unwrap());
    let (mut seen, mut offset) = (BTreeSet::new(), 0);
    loop {
        let transfer = Transfer { handle, offset, size: 4096, ..Transfer::default() };
        let reply = rig.call(Operation::ReadDirectory, ROOT, &[transfer.as_bytes()]).unwrap();
        let mut rest = &reply[..];
        while let Ok((listed, after)) = Listed::read_from_prefix(rest) {
            let name = str::from_utf8(&after[..listed.name_length as usize]).unwrap();
            assert!(seen.insert(Vec::from(name)));
            let removed = rig.named(Operation::RemoveDirectory, ROOT, &[], name);
            assert_eq!(removed.is_ok(), !name.starts_with('.'));
            (offset, rest) = (listed.next_offset, &after[name.len().next_multiple_of(8)..]);
        }
        if reply.is_empty() {
            break;
        }
    }
    assert_eq!((seen.len(), rig.server.volume().tree.height()), (2502, 1));
    rig.server.commit().unwrap();
    audit(rig.image());
}

#[test]
fn an_unlinked_file_lasts_while_it_is_open() {
    let mut rig = Rig::new(8 * MIB, 32);
    let (node, handle) = rig.create(ROOT, "file").unwrap();
    rig.write(handle, 0, b"one", 0).unwrap();
    rig.unlink(ROOT, "file").unwrap();
    rig.forget(node);
    rig.write(handle, 0, b"two", O_APPEND).unwrap();
    assert_eq!(rig.read(handle, 0, 99, 0).unwrap(), b"onetwo");
    rig.server.commit().unwrap();
    audit(rig.image());
    rig.release(handle).unwrap();
    assert_eq!(rig.attributes(node), Err(ESTALE));
}

#[test]
fn times_follow_reads_writes_and_links() {
    let mut rig = Rig::new(8 * MIB, 32);
    let (node, handle) = rig.create(ROOT, "file").unwrap();
    rig.write(handle, 0, b"data", 0).unwrap();
    let written = rig.now as u32;
    rig.named(Operation::Link, ROOT, node.as_bytes(), "link").unwrap();
    (0..2).for_each(|_| _ = rig.read(handle, 0, 4, 0).unwrap());
    assert_eq!(rig.attributes(node).unwrap().nanoseconds, [written + 2, written, written + 1]);
    assert_eq!(rig.attributes(ROOT).unwrap().nanoseconds, [1, written + 1, written + 1]);
}

#[test]
fn seeking_finds_data_and_holes() {
    let mut rig = Rig::new(8 * MIB, 32);
    let (_, handle) = rig.create(ROOT, "file").unwrap();
    rig.allocate(handle, 0, 8192, 0).unwrap();
    rig.write(handle, 4096, b"a", 0).unwrap();
    rig.write(handle, 1 << 62, b"b", 0).unwrap();
    let mut seek = |offset: u64, whence: u32| {
        rig.call(Operation::Seek, 0, &[[handle, offset, whence.into()].as_bytes()])
            .map(parse::<u64>)
    };
    assert_eq!([seek(0, SEEK_DATA), seek(4096, SEEK_HOLE)], [Ok(4096), Ok(8192)]);
    assert_eq!([seek(8192, SEEK_DATA), seek(1 << 62, SEEK_HOLE)], [Ok(1 << 62), Ok((1 << 62) + 1)]);
    assert_eq!(seek((1 << 62) + 1, SEEK_DATA), Err(ENXIO));
}

#[test]
fn long_links_and_xattrs_come_back_whole() {
    let mut rig = Rig::new(8 * MIB, 32);
    let text = "t".repeat(4095);
    let link = parse(rig.named(Operation::Symlink, ROOT, b"link\0", &text).unwrap());
    assert_eq!(rig.call(Operation::ReadLink, link, &[]).unwrap(), text.as_bytes());
    assert_eq!(rig.named(Operation::Symlink, ROOT, b"more\0", &(text + "t")), Err(ENAMETOOLONG));

    let (value, most) = (vec![9; 65536], 65536u64.to_le_bytes());
    assert_eq!(rig.set_xattr(link, "user.a", &value, XATTR_REPLACE), Err(ENODATA));
    rig.set_xattr(link, "user.a", &value, XATTR_CREATE).unwrap();
    rig.set_xattr(link, "user.b", b"", 0).unwrap();
    assert_eq!(rig.named(Operation::GetXattr, link, &most, "user.a"), Ok(value));
    assert_eq!(rig.named(Operation::GetXattr, link, 9u64.as_bytes(), "user.a"), Err(ERANGE));
    rig.named(Operation::RemoveXattr, link, &[], "user.a").unwrap();
    assert_eq!(rig.call(Operation::ListXattrs, link, &[&most]).unwrap(), b"user.b\0");
}
