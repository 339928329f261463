use std::os::unix::fs::{MetadataExt, symlink};

use tar::EntryType::{self, Directory, GNULongName, Link, Regular, Symlink};
use tempfile::TempDir;

use super::*;

/// Each is a kind, a path, and contents or a link's target. The crate's own checks are bypassed.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(kind, path, text) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        let contents = if matches!(kind, Link | Symlink) { "" } else { text };
        if contents.is_empty() {
            header.set_link_name_literal(text).unwrap();
        }
        header.set_entry_type(kind);
        header.set_mode(0o6755);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        archive.append(&header, contents.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

/// A folder with the file `precious`, beside which the copy lands as `copy`.
fn surroundings() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("precious"), "safe").unwrap();
    folder
}

fn unpack_in(folder: &TempDir, tar: &[u8]) -> Result<()> {
    let result = unpack(tar, |_| Ok((folder.path(), "copy".as_ref())));
    let precious = folder.path().join("precious");
    assert_eq!(std::fs::read(&precious).unwrap(), b"safe");
    assert_eq!(precious.metadata().unwrap().nlink(), 1);
    for entry in std::fs::read_dir(folder).unwrap() {
        assert!(["copy", "precious"].contains(&entry.unwrap().file_name().to_str().unwrap()));
    }
    result
}

#[test]
fn nothing_lands_outside_the_destination() {
    const ROOT: (EntryType, &str, &str) = (Directory, ".", "");
    let folder = surroundings();
    let absolute = folder.path().join("precious");
    for entries in [
        &[ROOT, (Regular, "../precious", "bad")][..],
        &[ROOT, (Regular, absolute.to_str().unwrap(), "bad")],
        &[ROOT, (Symlink, "./up", ".."), (Regular, "./up/precious", "bad")],
        &[ROOT, (Symlink, "./up", ".."), (Directory, "./up", "")],
        &[ROOT, (Link, "./link", "../precious")],
        &[ROOT, (Symlink, "./up", ".."), (Link, "./link", "./up/precious")],
        &[ROOT, (Symlink, ".", ".")],
        &[(Regular, "./precious", "bad")],
    ] {
        assert!(unpack_in(&folder, &tar(entries)).is_err(), "{entries:?}");
    }
    let through_the_root = [(Symlink, ".", "."), (Regular, "./precious", "bad")];
    assert!(unpack_in(&surroundings(), &tar(&through_the_root)).is_err());
}

#[test]
fn a_link_is_replaced_and_not_written_through_and_set_id_bits_are_dropped() {
    let folder = surroundings();
    let copy = folder.path().join("copy");
    symlink("precious", &copy).unwrap();
    unpack_in(&folder, &tar(&[(Regular, ".", "new")])).unwrap();
    assert_eq!(std::fs::read(&copy).unwrap(), b"new");
    assert_eq!(copy.metadata().unwrap().mode() & 0o7777, 0o755);
}

#[test]
fn an_archive_that_is_cut_short_leaves_the_old_file() {
    let folder = surroundings();
    std::fs::write(folder.path().join("copy"), "old").unwrap();
    assert!(unpack_in(&folder, &tar(&[(Regular, ".", "longer")])[..515]).is_err());
    assert_eq!(std::fs::read(folder.path().join("copy")).unwrap(), b"old");
}

#[test]
fn a_name_without_end_is_not_held_in_memory() {
    let tar = tar(&[(GNULongName, "././@LongLink", &"x".repeat(2 << 20)), (Regular, ".", "x")]);
    let error = unpack_in(&surroundings(), &tar).unwrap_err();
    assert!(format!("{error:#}").contains("extension of over"));
}
