use std::fs;
use std::os::unix::fs::symlink;
use std::thread;
use std::time::{Duration, Instant};

use bulkhead_abi::fuse::{Fields, Operation as O, ROOT, SetAttributes};
use bulkhead_folders::Folder;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::client::{Client, READ_ONLY, READ_WRITE};
use crate::setting::{DECOY, Place, as_user};

#[test]
fn a_name_is_one_step_down() {
    let (place, mut client) = Place::new();
    place.write("a/b", "");
    let (file, absolute) = (client.walk("a/b"), place.outside("file"));
    for name in ["", ".", "..", "a/b", "a/", "a\0b", "../outside/file", absolute.to_str().unwrap()]
    {
        let errors = [
            client.lookup(ROOT, name).err(),
            client.create(ROOT, name, 0o644).err(),
            client.mkdir(ROOT, name, 0o755).err(),
            client.link(file, name).err(),
            client.unlink(ROOT, name).err(),
            client.rename("a", name, 0).err(),
            client.rename(name, "c", 0).err(),
        ];
        assert_eq!(errors, [Some(Errno::INVAL); 7], "{name:?}");
    }
    assert_eq!(client.lookup(ROOT, &"n".repeat(256)), Err(Errno::NAMETOOLONG));
    place.assert_outside_untouched();
}

#[test]
fn forged_and_forgotten_nodes_and_handles_are_refused() {
    let (_place, mut client) = Place::new();
    let (node, handle) = client.create(ROOT, "file", 0o644).unwrap();
    client.release(handle);
    client.forget(node, u64::MAX);
    client.forget(ROOT, u64::MAX);
    for forged in [0, node, u64::MAX] {
        assert_eq!(client.stat(forged), Err(Errno::STALE));
    }
    for forged in [0, handle, u64::MAX] {
        assert_eq!(client.read(forged), Err(Errno::BADF));
    }
    assert_ne!(client.walk("file"), node);
}

#[test]
fn links_are_never_followed() {
    let (place, mut client) = Place::new();
    let directory = client.symlink("directory", "../outside").unwrap().node;
    let file = client.symlink("file", "../outside/file").unwrap().node;
    client.symlink("dangling", "../outside/new").unwrap();

    assert_eq!(client.call(O::ReadLink, file, &[]).unwrap(), b"../outside/file");
    assert_eq!(client.lookup(directory, "file"), Err(Errno::NOTDIR));
    assert_eq!(client.open_directory(directory), Err(Errno::NOTDIR));
    assert_eq!(client.open(file, READ_ONLY), Err(Errno::LOOP));
    assert_eq!(client.truncate(file, 0), Err(Errno::LOOP));
    assert_eq!(client.chmod(file, 0o777), Err(Errno::OPNOTSUPP));
    assert_eq!(client.set_xattr(file, "user.a", b"b"), Err(Errno::PERM));
    assert_eq!(client.create(ROOT, "dangling", 0o644), Err(Errno::EXIST));
    assert_eq!(client.link(file, "second").unwrap().attributes.mode, 0o120777);
    let to_epoch = SetAttributes { fields: Fields::MODIFIED, ..Default::default() };
    assert_eq!(client.set(file, to_epoch).unwrap().seconds[1], 0);
    place.assert_outside_untouched();
}

#[test]
fn what_is_moved_out_gives_nothing_more() {
    fn test() {
        let (place, mut client) = Place::new();
        for path in ["a/b/closed", "a/b/open", "single"] {
            place.write(path, "text");
        }
        let [b, closed, open, single] =
            ["a/b", "a/b/closed", "a/b/open", "single"].map(|path| client.walk(path));
        let (listing, handle) =
            (client.open_directory(b).unwrap(), client.open(open, READ_ONLY).unwrap());
        fs::rename(place.at("a"), place.outside("a")).unwrap();
        fs::rename(place.at("single"), place.outside("single")).unwrap();

        let errors = [
            client.lookup(b, "closed").err(),
            client.create(b, "new", 0o644).err(),
            client.unlink(b, "closed").err(),
            client.list(listing, 0).err(),
            client.chmod(b, 0o777).err(),
            client.contents(closed).err(),
            client.contents(single).err(),
            client.open(open, READ_WRITE).err(),
            client.truncate(open, 0).err(),
            client.link(open, "back").err(),
        ];
        assert_eq!(errors, [Some(Errno::NOENT); 10]);
        assert_eq!(client.read(handle).unwrap(), b"text");
    }
    test();
    as_user(test);
}

#[test]
fn swapping_links_and_moving_folders_never_shows_the_decoy() {
    let (place, mut client) = Place::new();
    place.write("directory/file", "inner");
    place.write("file", "inner");
    symlink("../outside", place.at("directory-link")).unwrap();
    symlink("../outside/file", place.at("file-link")).unwrap();
    let swap = |a, b| renameat_with(CWD, place.at(a), CWD, place.at(b), RenameFlags::EXCHANGE);
    let mut reads = 0;
    thread::scope(|scope| {
        let host = scope.spawn(|| {
            let end = Instant::now() + Duration::from_secs(1);
            while Instant::now() < end {
                swap("directory", "directory-link").unwrap();
                swap("file", "file-link").unwrap();
                fs::rename(place.at("directory"), place.outside("away")).unwrap();
                fs::rename(place.outside("away"), place.at("directory")).unwrap();
            }
        });
        while !host.is_finished() {
            let directory = client.lookup(ROOT, "directory").map_or(ROOT, |entry| entry.node);
            for parent in [directory, ROOT] {
                let Ok(entry) = client.lookup(parent, "file") else { continue };
                let _ = client.chmod(entry.node, 0o666);
                if let Ok(contents) = client.contents(entry.node) {
                    assert_ne!(contents, DECOY);
                    reads += 1;
                }
                let _ = client.truncate(entry.node, 1);
                let _ = client.mkdir(parent, "made", 0o755);
                client.forget(entry.node, 1);
            }
        }
    });
    assert!(reads > 0);
    place.assert_outside_untouched();
}

#[test]
fn a_read_only_grant_changes_nothing() {
    let (place, _) = Place::new();
    place.write("file", "text");
    let mut client = Client(Folder::open(&place.at(""), true).unwrap());
    let file = client.walk("file");
    let handle = client.open(file, READ_ONLY | libc::O_TRUNC as u32).unwrap();
    let errors = [
        client.open(file, READ_WRITE).err(),
        client.write(handle, 0, b"x").err(),
        client.truncate(file, 0).err(),
        client.chmod(file, 0).err(),
        client.create(ROOT, "new", 0o644).err(),
        client.mkdir(ROOT, "new", 0o755).err(),
        client.mknod("new", 0o10644, 0).err(),
        client.symlink("new", "file").err(),
        client.link(file, "new").err(),
        client.rename("file", "new", 0).err(),
        client.unlink(ROOT, "file").err(),
        client.set_xattr(file, "user.a", b"b").err(),
        client.named(O::RemoveXattr, file, b"", "user.a").err(),
    ];
    assert_eq!(errors, [Some(Errno::ROFS); 13]);
    assert_eq!(client.read(handle).unwrap(), b"text");
}

#[test]
fn a_single_file_is_the_root_and_has_no_neighbours() {
    let (place, folder) = Place::new();
    place.write("file", "text");
    let mut client = Client::new(place.at("file"));
    assert!(client.0.is_file() && !folder.0.is_file());
    let handle = client.open(ROOT, READ_WRITE).unwrap();
    client.write(handle, 0, b"n").unwrap();
    assert_eq!(fs::read(place.at("file")).unwrap(), b"next");
    assert_eq!(client.lookup(ROOT, "file"), Err(Errno::NOTDIR));
    assert_eq!(client.link(ROOT, "other"), Err(Errno::NOTDIR));
}
