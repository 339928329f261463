use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use bulkhead_abi::fuse::{Operation as O, ROOT};
use rustix::io::Errno;

use crate::client::READ_WRITE;
use crate::setting::{Mount, Place};

#[test]
fn the_hosts_edits_are_seen() {
    let (place, mut client) = Place::new();
    assert_eq!(client.lookup(ROOT, "file"), Err(Errno::NOENT));
    place.write("file", "old");
    place.write("directory/new", "newer");
    let (file, directory) =
        (client.lookup(ROOT, "file").unwrap(), client.lookup(ROOT, "directory").unwrap());
    assert_eq!((file.valid_seconds, file.valid_nanoseconds), ([0, 0], [0, 1_000_000]));
    assert_eq!(directory.valid_nanoseconds, [100_000_000, 1_000_000]);

    fs::rename(place.at("directory/new"), place.at("file")).unwrap();
    let replaced = client.walk("file");
    assert_eq!(client.contents(replaced).unwrap(), b"newer");
    // An open that had looked the name up already gets the file that it found.
    assert_eq!(client.contents(file.node).unwrap(), b"old");

    fs::create_dir(place.at("deeper")).unwrap();
    fs::rename(place.at("directory"), place.at("deeper/moved")).unwrap();
    client.create(directory.node, "made", 0o644).unwrap();
    assert!(place.at("deeper/moved/made").exists());
}

#[test]
fn an_open_file_survives_rename_and_unlink() {
    let (_place, mut client) = Place::new();
    let (node, handle) = client.create(ROOT, "a", 0o644).unwrap();
    client.rename("a", "b", 0).unwrap();
    assert_eq!(client.walk("b"), node);
    client.unlink(ROOT, "b").unwrap();
    client.write(handle, 0, b"text").unwrap();
    assert_eq!(client.chmod(node, 0o600).map(|seen| (seen.links, seen.size)), Ok((0, 4)));
    client.truncate(node, 2).unwrap();
    let again = client.open(node, READ_WRITE).unwrap();
    assert_eq!(client.read(again).unwrap(), b"te");
}

#[test]
fn names_are_linked_exchanged_and_removed() {
    let (place, mut client) = Place::new();
    place.write("a", "first");
    place.write("b", "second");
    let a = client.walk("a");
    assert_eq!(client.rename("a", "b", libc::RENAME_NOREPLACE), Err(Errno::EXIST));
    client.rename("a", "b", libc::RENAME_EXCHANGE).unwrap();
    assert_eq!(fs::read(place.at("b")).unwrap(), b"first");
    assert_eq!(client.link(a, "c").map(|entry| (entry.node, entry.attributes.links)), Ok((a, 2)));
    client.unlink(ROOT, "c").unwrap();
    assert_eq!(client.contents(a).unwrap(), b"first");

    let directory = client.mkdir(ROOT, "d", 0o755).unwrap().node;
    client.call(O::Rename, ROOT, &[&directory.to_ne_bytes(), b"a\0e\0"]).unwrap();
    assert_eq!(client.named(O::RemoveDirectory, ROOT, b"", "d"), Err(Errno::NOTEMPTY));
    client.unlink(directory, "e").unwrap();
    client.named(O::RemoveDirectory, ROOT, b"", "d").unwrap();
    assert_eq!(client.stat(directory).unwrap().links, 0);
}

#[test]
fn a_listing_goes_on_through_any_handle() {
    let (place, mut client) = Place::new();
    (0..300).for_each(|index| place.write(&format!("file-{index}"), "text"));
    let (mut offset, mut names) = (0, BTreeSet::new());
    loop {
        let handle = client.open_directory(ROOT).unwrap();
        let entries = client.list(handle, offset).unwrap();
        let Some((_, last)) = entries.last() else { break };
        offset = last.next_offset;
        for (name, listed) in entries {
            let real = fs::metadata(place.at(if name == ".." { "." } else { &name })).unwrap();
            assert_eq!((listed.number, listed.file_type), (real.ino(), real.mode() >> 12));
            assert!(listed.next_offset < 1 << 63 && names.insert(name));
        }
    }
    assert_eq!(names.len(), 302);
}

#[test]
fn a_path_may_be_longer_than_the_host_allows() {
    let (_place, mut client) = Place::new();
    let name = "n".repeat(255);
    let deepest = (0..20).fold(ROOT, |node, _| client.mkdir(node, &name, 0o755).unwrap().node);
    let (node, handle) = client.create(deepest, "file", 0o644).unwrap();
    client.release(handle);
    assert_eq!(client.truncate(node, 3).unwrap().size, 3);
}

#[test]
fn files_of_different_file_systems_have_different_numbers() {
    if Mount::is_allowed() {
        let (place, mut client) = Place::new();
        let _mounts = ["a", "b"].map(|name| Mount::new(place.at(name), "tmpfs"));
        let [a, b] = ["a/file", "b/file"].map(|path| {
            place.write(path, "");
            let node = client.walk(path);
            (fs::metadata(place.at(path)).unwrap().ino(), client.stat(node).unwrap().number)
        });
        assert!(a.0 == b.0 && a.1 != b.1, "{a:?} {b:?}");
    }
}
