use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, thread};

use bulkhead_abi::fuse::ROOT;
use rustix::fs::{Mode, XattrFlags, getxattr, setxattr};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid, umask};

use crate::client::{Client, READ_WRITE};
use crate::setting::{Mount, Place, alone, as_user, chmod};

const XATTR: &str = "user.bulkhead.view";

fn stored(place: &Place, name: &str) -> Option<String> {
    let mut value = [0; 100];
    let length = getxattr(place.at(name), XATTR, &mut value).ok()?;
    Some(String::from_utf8_lossy(&value[..length]).into())
}

#[test]
fn owners_modes_and_types_outlast_the_grant() {
    fn test() {
        let (place, mut client) = Place::new();
        let nodes =
            [("b", 0o60640, 0x801), ("c", 0o20000, 0x103), ("p", 0o10644, 0), ("s", 0o140755, 0)];
        for (name, mode, device) in nodes.into_iter().chain([("f", 0o106111, 0)]) {
            let node = client.mknod(name, mode, device).unwrap().node;
            client.chown(node, 65534, 65533).unwrap();
            let seen = Client::new(place.at("")).lookup(ROOT, name).unwrap().attributes;
            assert_eq!((seen.mode, seen.device, seen.uid, seen.gid), (mode, device, 65534, 65533));
            let real = fs::metadata(place.at(name)).unwrap();
            assert!(real.is_file() && real.uid() == geteuid().as_raw());
        }
        assert_eq!(stored(&place, "b").unwrap(), "1 65534 65533 60640 2049 640");
        let listing = client.open_directory(ROOT).unwrap();
        for (name, listed) in client.list(listing, 0).unwrap() {
            assert_eq!(listed.file_type, if name.starts_with('.') { 4 } else { 0 });
        }
        let link = client.symlink("link", "f").unwrap();
        assert_eq!(link.attributes.uid, 0);
        client.chown(link.node, 8, 9).unwrap();
        client.forget(link.node, 1);
        assert_eq!(client.lookup(ROOT, "link").unwrap().attributes.uid, 8);
    }
    test();
    as_user(test);
}

#[test]
fn nothing_is_stored_while_the_view_is_true() {
    let (place, mut client) = Place::new();
    place.write("file", "");
    let (node, uid, gid) = (client.walk("file"), geteuid().as_raw(), getegid().as_raw());
    let seen = client.chmod(node, 0o755).unwrap();
    assert_eq!((seen.uid, seen.gid, place.mode("file")), (uid, gid, 0o100755));
    assert_eq!(stored(&place, "file"), None);
    client.chown(node, 77, 77).unwrap();
    assert!(stored(&place, "file").is_some());
    client.chown(node, uid, gid).unwrap();
    assert_eq!(stored(&place, "file"), None);
}

#[test]
fn another_grants_change_is_seen_even_of_a_view_that_has_long_been_still() {
    let (place, mut client) = Place::new();
    let (node, _) = client.create(ROOT, "file", 0o644).unwrap();
    let mut other = Client::new(place.at("file"));
    thread::sleep(Duration::from_secs(3));
    assert_eq!(client.stat(node).unwrap().uid, 0);
    for uid in 1..20 {
        other.chown(ROOT, uid, 0).unwrap();
        assert_eq!(client.stat(node).unwrap().uid, uid);
    }
}

#[test]
fn the_hosts_later_changes_win() {
    let (place, mut client) = Place::new();
    let node = client.mknod("file", 0o14755, 0).unwrap().node;
    client.chown(node, 77, 77).unwrap();
    chmod(place.at("file"), 0o640);
    assert_eq!(client.stat(node).map(|seen| (seen.mode, seen.uid)), Ok((0o10640, 77)));
    place.write("file", "text");
    assert_eq!(client.stat(node).unwrap().mode, 0o100640);
    for record in ["2 77 77 100600 0 640", "1 77", "nonsense"] {
        setxattr(place.at("file"), XATTR, record.as_bytes(), XattrFlags::empty()).unwrap();
        assert_eq!(client.stat(node).unwrap().uid, geteuid().as_raw());
    }
}

#[test]
fn root_in_the_compartment_is_not_held_back_by_the_owners_bits() {
    as_user(|| {
        let (place, mut client) = Place::new();
        let directory = client.mkdir(ROOT, "made", 0).unwrap();
        let (file, _) = client.create(directory.node, "file", 0o044).unwrap();
        assert_eq!(
            (directory.attributes.mode, client.stat(file).unwrap().mode),
            (0o40000, 0o100044)
        );
        assert_eq!((place.mode("made"), place.mode("made/file")), (0o40700, 0o100644));

        place.write("hosts/file", "text");
        chmod(place.at("hosts/file"), 0o444);
        let (directory, file) = (client.walk("hosts"), client.walk("hosts/file"));
        client.open(file, READ_WRITE).unwrap();
        assert_eq!(client.stat(file).unwrap().mode, 0o100444);
        chmod(place.at("hosts"), 0);
        assert_eq!(client.stat(directory).unwrap().mode, 0o40000);
        assert_eq!(client.lookup(directory, "file"), Err(Errno::ACCESS));
        client.unlink(directory, "file").unwrap();
        assert_eq!(client.stat(directory).unwrap().mode, 0o40000);
    });
}

#[test]
fn the_daemons_umask_does_not_count() {
    alone(|| {
        let (place, mut client) = Place::new();
        umask(Mode::from_raw_mode(0o777));
        client.create(ROOT, "file", 0o775).unwrap();
        client.mkdir(ROOT, "directory", 0o777).unwrap();
        assert_eq!((place.mode("file"), place.mode("directory")), (0o100775, 0o40777));
    });
}

#[test]
fn a_file_system_without_xattrs_has_its_views_in_memory() {
    if Mount::is_allowed() {
        let (place, _) = Place::new();
        let _mount = Mount::new(place.at("plain"), "ramfs");
        let mut client = Client::new(place.at("plain"));
        let node = client.mknod("fifo", 0o10644, 0).unwrap().node;
        client.chown(node, 5, 6).unwrap();
        client.forget(node, 1);
        let seen = client.lookup(ROOT, "fifo").unwrap().attributes;
        assert_eq!((seen.mode, seen.uid, stored(&place, "plain/fifo")), (0o10644, 5, None));
    }
}
