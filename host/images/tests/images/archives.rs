//! Tar's dialects, compression and damage.

use std::fs;
use std::os::unix::fs::MetadataExt;

use bulkhead_image::{Device, FileType, Timestamp};
use proptest::prelude::*;
use tar::GnuExtSparseHeader;

use crate::support::{Home, Tar, assert_refused, gzip, inode, listing, zstd};

fn sample() -> Vec<u8> {
    let tar = Tar::new().pax(&[("path", b"etc/a")]).file("short", "x".repeat(600));
    tar.symlink("b", "etc/a").finish()
}

#[test]
fn compression_is_known_by_its_first_bytes_and_may_come_in_pieces() {
    let (home, tar) = (Home::new(), sample());
    let (first, second) = tar.split_at(700);
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab".to_vec();
    let expected = home.import("a", &tar).unwrap().id();
    for archive in [
        gzip(&tar),
        zstd(&tar),
        [gzip(first), gzip(second)].concat(),
        [skippable.clone(), zstd(first), zstd(second), skippable].concat(),
    ] {
        assert_eq!(home.import("a", &archive).unwrap().id(), expected);
    }
}

#[test]
fn long_names_come_from_gnu_and_pax_headers() {
    let (gnu, pax) = ("g".repeat(200), "p".repeat(200));
    let tar = Tar::new().symlink(&gnu, &pax);
    let tar = tar.pax(&[("path", pax.as_bytes()), ("linkpath", gnu.as_bytes())]).symlink("a", "b");
    let image = Home::new().import("a", &tar.finish()).unwrap();
    assert_eq!(listing(&image), [format!("{gnu}->{pax}"), format!("{pax}->{gnu}")]);
}

#[test]
fn pax_headers_give_times_owners_and_binary_attributes_to_one_entry() {
    let tar = Tar::new().pax(&[
        ("mtime", b"1700000000.25"),
        ("uid", b"4000000000"),
        ("gid", b"7"),
        ("SCHILY.xattr.security.capability", b"\x01\n\0=\xff"),
        ("SCHILY.xattr.user.empty", b""),
    ]);
    let image = Home::new().import("a", &tar.file("a", "").file("b", "").finish()).unwrap();
    let (a, b) = (inode(&image, "a"), inode(&image, "b"));
    assert_eq!(a.mtime(), Timestamp { seconds: 1_700_000_000, nanoseconds: 250_000_000 });
    assert_eq!((a.uid(), a.gid()), (4_000_000_000, 7));
    assert_eq!(a.xattr(b"security.capability"), Some(&b"\x01\n\0=\xff"[..]));
    assert_eq!(a.xattr(b"user.empty"), Some(&b""[..]));
    assert_eq!((b.uid(), b.xattrs().count()), (0, 0));
}

#[test]
fn devices_and_fifos_need_no_root() {
    let number = |header: &mut tar::Header| {
        header.set_device_major(259).unwrap();
        header.set_device_minor(70000).unwrap();
    };
    let tar = Tar::new().entry(b'3', "c", b"", number).entry(b'4', "b", b"", number);
    let image = Home::new().import("a", &tar.entry(b'6', "f", b"", |_| {}).finish()).unwrap();
    let types = ["c", "b", "f"].map(|path| inode(&image, path).file_type());
    assert_eq!(types, [FileType::CharacterDevice, FileType::BlockDevice, FileType::Fifo]);
    assert_eq!(inode(&image, "b").rdev(), Device { major: 259, minor: 70000 });
}

#[test]
fn sparse_files_are_expanded_in_each_of_gnu_tars_formats() {
    let mut more = GnuExtSparseHeader::new();
    more.sparse_mut()[0].set_offset(6);
    more.sparse_mut()[0].set_length(1);
    let old = Tar::new().entry(b'S', "f", &[more.as_bytes(), &b"abc"[..]].concat(), |header| {
        header.set_size(3);
        let gnu = header.as_gnu_mut().unwrap();
        gnu.sparse[0].set_offset(1);
        gnu.sparse[0].set_length(2);
        gnu.set_is_extended(true);
        gnu.set_real_size(9);
    });
    let (offset, length) = ("GNU.sparse.offset", "GNU.sparse.numbytes");
    let size = ("GNU.sparse.size", &b"9"[..]);
    let v0_0 =
        Tar::new().pax(&[size, (offset, b"1"), (length, b"2"), (offset, b"6"), (length, b"1")]);
    let v0_1 = Tar::new().pax(&[size, ("GNU.sparse.map", b"1,2,6,1")]);
    let v1_0 = Tar::new()
        .pax(&[
            ("GNU.sparse.major", b"1"),
            ("GNU.sparse.name", b"f"),
            ("GNU.sparse.realsize", b"9"),
        ])
        .file("GNUSparseFile.0/f", format!("{:\0<512}abc", "2\n1\n2\n6\n1\n"));
    for tar in [old, v0_0.file("f", "abc"), v0_1.file("f", "abc"), v1_0] {
        let image = Home::new().import("a", &tar.file("next", "1").finish()).unwrap();
        assert_eq!(listing(&image), ["f=\0ab\0\0\0c\0\0", "next=1"]);
    }
}

fn sparse(size: u64) -> Vec<u8> {
    let (size, map) = (size.to_string(), format!("{},1", size - 1));
    let records = [("GNU.sparse.size", size.as_bytes()), ("GNU.sparse.map", map.as_bytes())];
    Tar::new().pax(&records).file("f", "x").finish()
}

#[test]
fn holes_take_no_disk_space() {
    let home = Home::new();
    let image = home.import("a", &sparse(256 << 20)).unwrap();
    assert_eq!(inode(&image, "f").data().unwrap()[(256 << 20) - 2..], *b"\0x");
    let blocks: u64 = home.files().iter().map(|path| fs::metadata(path).unwrap().blocks()).sum();
    assert!(blocks * 512 < 2 << 20, "{blocks} blocks");
}

#[test]
fn an_archive_cut_anywhere_is_refused_and_leaves_nothing() {
    let (home, tar) = (Home::new(), sample());
    for length in (512..tar.len() - 512).step_by(128) {
        assert_refused(home.import("a", &tar[..length]), "truncated");
    }
    for archive in [gzip(&tar), zstd(&tar)] {
        for length in [12, archive.len() / 2, archive.len() - 1] {
            assert_refused(home.import("a", &archive[..length]), "truncated");
        }
    }
    assert!(home.store.list().unwrap().is_empty() && home.files().is_empty());
}

#[test]
fn damage_is_refused_with_a_reason() {
    let flip = |mut bytes: Vec<u8>, from_end: usize| {
        *bytes.iter_mut().nth_back(from_end).unwrap() ^= 1;
        bytes
    };
    let mut wiped = sample();
    wiped[1024..1536].fill(0);
    let huge = |header: &mut tar::Header| header.set_size(1 << 40);
    for (archive, reason) in [
        (Vec::new(), "not a tar archive"),
        (b"text ".repeat(200), "not a tar archive"),
        (b"\xfd7zXZ\0\0\0".to_vec(), "compressed with xz"),
        (flip(sample(), 1500), "byte 2560 has a corrupt header"),
        (wiped, "byte 1024 has a corrupt header"),
        (flip(gzip(&sample()), 6), "cannot read"),
        (flip(zstd(&sample()), 0), "zstd checksum"),
        (Tar::new().pax(&[("uid", b"-1")]).file("a", "").finish(), "corrupt PAX header"),
        (Tar::new().entry(b'L', "name", b"", huge).finish(), "extension of over"),
        (Tar::new().entry(b'0', "a", b"", huge).finish(), "bytes of file contents"),
        (sparse(1 << 40), "bytes of file contents"),
    ] {
        assert_refused(Home::new().import("a", &archive), reason);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    /// Checksums are mended, so that the damage gets past them.
    #[test]
    fn a_mangled_archive_is_imported_whole_or_not_at_all(
        damage in proptest::collection::vec((0..3072_usize, any::<u8>()), 1..12),
    ) {
        let (home, mut tar) = (Home::new(), sample());
        for (offset, byte) in damage {
            tar[offset] = byte;
        }
        for start in [0, 1024, 2560] {
            let mut header = tar::Header::from_byte_slice(&tar[start..][..512]).clone();
            header.set_cksum();
            tar[start..][..512].copy_from_slice(header.as_bytes());
        }
        let images = usize::from(home.import("a", &tar).is_ok());
        prop_assert_eq!((home.store.list().unwrap().len(), home.files().len()), (images, 2 * images));
    }
}
