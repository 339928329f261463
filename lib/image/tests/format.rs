//! What the builder writes, the reader finds; and no damage makes the reader panic.

#[path = "format/fuzz.rs"]
mod fuzz;

use std::collections::BTreeMap;

use bulkhead_image::build::{Attributes, Body, BuildError, Builder};
use bulkhead_image::{
    Device, FileType, Image, Inode, InodeNumber, OpenError, PAGE_SIZE, Timestamp,
};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

fn find<'a>(image: Image<'a>, path: &[u8]) -> Option<Inode<'a>> {
    let mut names = path.split(|&byte| byte == b'/');
    names.try_fold(image.root(), |inode, name| image.inode(inode.lookup(name)?.inode))
}

fn sample() -> Vec<u8> {
    let xattrs = [(b"user.a".to_vec(), b"1".to_vec()), (b"user.b".to_vec(), vec![])].into();
    Builder::new()
        .file("usr/bin/sh", Attributes { xattrs, ..0o4755.into() }, [7; 5000])
        .hard_link("usr/bin/dash", "usr/bin/sh")
        .symlink("bin", "usr/bin")
        .directory("usr/lib", 0o700)
        .node("dev/null", 0o666, Body::CharacterDevice(Device { major: 1, minor: 3 }))
        .build()
        .unwrap()
}

#[test]
fn hard_links_share_an_inode() {
    let bytes = sample();
    let image = Image::open(&bytes).unwrap();
    let (sh, dash) = (find(image, b"usr/bin/sh").unwrap(), find(image, b"usr/bin/dash").unwrap());
    assert_eq!((sh.number(), sh.nlink(), sh.mode()), (dash.number(), 2, 0o104755));
}

#[test]
fn a_directory_knows_its_parent_and_counts_its_subdirectories() {
    let bytes = sample();
    let image = Image::open(&bytes).unwrap();
    let (usr, lib) = (find(image, b"usr").unwrap(), find(image, b"usr/lib").unwrap());
    assert_eq!(lib.directory().unwrap().parent(), usr.number());
    assert_eq!(image.root().directory().unwrap().parent(), InodeNumber::ROOT);
    assert_eq!((image.root().nlink(), usr.nlink(), lib.nlink()), (4, 4, 2));
    assert_eq!((lib.lookup(b"x"), lib.lookup(b""), lib.entry(0)), (None, None, None));
}

#[test]
fn accessors_answer_only_for_their_own_type() {
    let bytes = sample();
    let image = Image::open(&bytes).unwrap();
    let (link, null) = (find(image, b"bin").unwrap(), find(image, b"dev/null").unwrap());
    assert_eq!((link.symlink_target(), link.size()), (Some(&b"usr/bin"[..]), 7));
    assert_eq!((link.data(), link.lookup(b"sh"), link.rdev()), (None, None, Device::default()));
    assert_eq!((null.rdev().encoded(), null.data_offset()), (0x103, None));
    assert!(image.inode(InodeNumber(0)).is_none());
    assert!(image.inode(InodeNumber(image.inode_count() + 1)).is_none());
}

#[test]
fn opening_says_why_it_refuses() {
    let mut bytes = sample();
    assert_eq!(Image::open(&[0; 4096]).err(), Some(OpenError::NotAnImage));
    assert_eq!(Image::open(&bytes[..bytes.len() - 1]).err(), Some(OpenError::Truncated));
    bytes[8] = 2;
    assert_eq!(Image::open(&bytes).err(), Some(OpenError::UnknownVersion(2)));
}

#[test]
fn the_builder_refuses_what_linux_could_not_hold() {
    let file = |path: &str| Builder::new().file(path, 0o644, "");
    for name in ["..", "a\0b", &"n".repeat(256)] {
        assert_eq!(file(name).build(), Err(BuildError::BadName));
    }
    assert_eq!(file("a").symlink("a/b", "c").build(), Err(BuildError::NotADirectory));
    assert_eq!(file("a/b").hard_link("c", "a").build(), Err(BuildError::DirectoryLinkedTwice));
    let xattrs = [(b"user.a".to_vec(), vec![0; 65537])].into();
    let oversized = Builder::new().directory("a", Attributes { xattrs, ..Attributes::default() });
    assert_eq!(oversized.build(), Err(BuildError::BadXattr));
}

#[test]
fn every_name_of_a_large_directory_is_found_and_no_other() {
    let names = (0..5000).map(|number| format!("file-{number}"));
    let builder = names.clone().fold(Builder::new(), |builder, name| builder.file(name, 0o644, ""));
    let bytes = builder.build().unwrap();
    let root = Image::open(&bytes).unwrap().root();
    for name in names {
        assert_eq!(root.lookup(name.as_bytes()).unwrap().name, name.as_bytes());
        assert_eq!(root.lookup(format!("{name}x").as_bytes()), None);
    }
}

fn attributes() -> impl Strategy<Value = Attributes> {
    let xattrs = btree_map(vec(1..=255_u8, 1..20), vec(any::<u8>(), 0..20), 0..3);
    (0..0o10000_u32, any::<(u32, u32, i64)>(), 0..1_000_000_000_u32, xattrs).prop_map(
        |(permissions, (uid, gid, seconds), nanoseconds, xattrs)| {
            let mtime = Timestamp { seconds, nanoseconds };
            Attributes { permissions, uid, gid, mtime, xattrs }
        },
    )
}

/// Folders and files draw their names from different letters, so no path runs through a file.
fn files() -> impl Strategy<Value = BTreeMap<String, (Attributes, Vec<u8>)>> {
    let contents = (any::<u8>(), prop_oneof![0..3_usize, 4095..4098_usize, 0..9000_usize]);
    let contents = contents.prop_map(|(seed, size)| (0..size).map(|n| seed ^ n as u8).collect());
    btree_map("([AB]/){0,3}[a-cé]{1,24}", (attributes(), contents), 0..24)
}

fn build<'a>(files: impl Iterator<Item = (&'a String, &'a (Attributes, Vec<u8>))>) -> Vec<u8> {
    let builder = files.fold(Builder::new(), |builder, (path, (attributes, contents))| {
        builder.file(path, attributes.clone(), contents)
    });
    builder.build().unwrap()
}

proptest! {
    #[test]
    fn files_come_back_as_they_went_in(files in files()) {
        let bytes = build(files.iter());
        let image = Image::open(&bytes).unwrap();
        for (path, (attributes, contents)) in &files {
            let file = find(image, path.as_bytes()).unwrap();
            let xattrs = file.xattrs().map(|x| (x.name.to_vec(), x.value.to_vec())).collect();
            let (uid, gid, mtime) = (file.uid(), file.gid(), file.mtime());
            let permissions = file.mode() ^ FileType::Regular.mode_bits();
            prop_assert_eq!(&Attributes { permissions, uid, gid, mtime, xattrs }, attributes);
            prop_assert_eq!(file.data().unwrap(), contents);

            let mut pages = contents.clone();
            pages.resize(pages.len().next_multiple_of(PAGE_SIZE as usize), 0);
            prop_assert!(bytes[file.data_offset().unwrap() as usize..].starts_with(&pages));
        }
    }

    #[test]
    fn listings_are_sorted_and_agree_with_lookups(files in files()) {
        let bytes = build(files.iter());
        let image = Image::open(&bytes).unwrap();
        let mut listed = 0;
        for number in 1..=image.inode_count() {
            let Some(directory) = image.inode(InodeNumber(number)).unwrap().directory() else {
                continue;
            };
            prop_assert!(directory.entries().is_sorted_by(|a, b| a.name < b.name));
            for entry in directory.entries() {
                prop_assert_eq!(directory.lookup(entry.name), Some(entry));
                prop_assert_eq!(image.inode(entry.inode).unwrap().file_type(), entry.file_type);
                listed += usize::from(entry.file_type == FileType::Regular);
            }
        }
        prop_assert_eq!(listed, files.len());
    }

    #[test]
    fn the_order_of_building_does_not_show(files in files()) {
        prop_assert_eq!(build(files.iter()), build(files.iter().rev()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4096))]

    #[test]
    fn a_damaged_image_is_read_within_its_bounds(
        damage in vec((0..720_usize, prop_oneof![any::<u8>(), Just(0), Just(255)]), 1..24),
    ) {
        let mut bytes = sample();
        for (offset, byte) in damage {
            bytes[offset] = byte;
        }
        let Ok(image) = Image::open(&bytes) else { return Ok(()) };
        for inode in (0..=image.inode_count()).filter_map(|n| image.inode(InodeNumber(n))) {
            prop_assert!(inode.mtime().nanoseconds < 1_000_000_000);
            prop_assert!(inode.xattrs().count() <= bytes.len());
            prop_assert!(inode.symlink_target().is_none_or(|to| to.len() as u64 == inode.size()));
            if let Some(offset) = inode.data_offset() {
                prop_assert!((offset + inode.size()).next_multiple_of(PAGE_SIZE) <= image.size());
            }
            let names = inode.directory().into_iter().flat_map(|it| it.entries()).map(|it| it.name);
            for name in names.chain([&b"usr"[..], b"sh"]) {
                prop_assert!(inode.lookup(name).is_none_or(|entry| entry.name.len() == name.len()));
            }
        }
    }
}
