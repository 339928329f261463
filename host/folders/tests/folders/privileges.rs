use std::fs;
use std::os::unix::net::UnixListener;

use bulkhead_abi::fuse::{Allocate, Count, Operation as O, ROOT};
use bulkhead_folders::Folder;
use rustix::fs::{CWD, FileType, Mode, XattrFlags, getxattr, mknodat, setxattr};
use rustix::io::Errno;
use rustix::process::geteuid;
use zerocopy::IntoBytes;

use crate::client::{READ_ONLY, READ_WRITE, parse};
use crate::setting::{Mount, Place, as_user, chmod};

#[test]
fn special_files_are_only_described() {
    let (place, mut client) = Place::new();
    let mode = Mode::from_raw_mode(0o600);
    mknodat(CWD, place.at("fifo"), FileType::Fifo, mode, 0).unwrap();
    let _socket = UnixListener::bind(place.at("socket")).unwrap();
    // Anyone may make this device, and no driver has its number.
    mknodat(CWD, place.at("device"), FileType::CharacterDevice, mode, 0).unwrap();
    for name in ["fifo", "socket", "device"] {
        let node = client.walk(name);
        assert_eq!(client.stat(node).unwrap().mode, place.mode(name));
        assert_eq!(client.open(node, READ_ONLY), Err(Errno::NXIO));
        assert_eq!(client.open_directory(node), Err(Errno::NOTDIR));
        assert_eq!(client.create(ROOT, name, 0o644), Err(Errno::EXIST));
        assert_eq!(client.truncate(node, 0), Err(Errno::PERM));
        assert_eq!(client.chmod(node, 0o666), Err(Errno::PERM));
        assert_eq!(client.link(node, "second"), Err(Errno::PERM));
    }
    for (name, cause) in [("fifo", "neither a folder"), ("missing", "No such file")] {
        let error = Folder::open(&place.at(name), false).err().unwrap().to_string();
        assert!(
            error.contains(place.at(name).to_str().unwrap()) && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn the_host_gets_no_device_and_no_set_id_bit() {
    let (place, mut client) = Place::new();
    let (file, _) = client.create(ROOT, "file", 0o6755).unwrap();
    assert_eq!(place.mode("file"), 0o100755);
    assert_eq!(client.chmod(file, 0o7711).unwrap().mode, 0o107711);
    assert_eq!(place.mode("file"), 0o100711);
    client.mknod("node", 0o104755, 0).unwrap();
    client.mknod("device", 0o60600, 0x801).unwrap();
    client.mkdir(ROOT, "directory", 0o7755).unwrap();
    let modes = ["node", "device", "directory"].map(|name| place.mode(name));
    assert_eq!(modes, [0o100755, 0o100600, 0o40755]);
    assert_eq!(client.rename("file", "other", libc::RENAME_WHITEOUT), Err(Errno::INVAL));
}

#[test]
fn a_host_file_that_is_changed_loses_its_set_id_bits() {
    fn test() {
        let (place, mut client) = Place::new();
        let (node, handle) = client.create(ROOT, "file", 0o755).unwrap();
        let allocate = Allocate { handle, length: 10, ..Default::default() };
        for change in 0..5 {
            chmod(place.at("file"), 0o6755);
            assert_eq!(client.link(node, "second"), Err(Errno::PERM));
            client.contents(node).unwrap();
            assert_eq!(place.mode("file"), 0o106755);
            match change {
                0 => drop(client.write(handle, 0, b"x").unwrap()),
                1 => drop(client.truncate(node, 0).unwrap()),
                2 => drop(client.call(O::Allocate, node, &[allocate.as_bytes()]).unwrap()),
                3 => drop(client.chmod(node, 0o6755).unwrap()),
                _ => drop(client.chown(node, 5, 5).unwrap()),
            }
            assert_eq!(place.mode("file"), 0o100755, "{change}");
        }
    }
    test();
    as_user(test);
}

#[test]
fn a_file_capability_is_neither_linked_nor_kept() {
    if !geteuid().is_root() {
        return eprintln!("skipped: capabilities need root");
    }
    let (place, mut client) = Place::new();
    place.write("file", "text");
    let (node, name) = (client.walk("file"), "security.capability");
    let capability = [0x0200_0000u32, 1 << 10, 0, 0, 0];
    for is_write in [true, false] {
        setxattr(place.at("file"), name, capability.as_bytes(), XattrFlags::empty()).unwrap();
        assert_eq!(client.link(node, "second"), Err(Errno::PERM));
        if is_write {
            let handle = client.open(node, READ_WRITE).unwrap();
            client.write(handle, 0, b"x").unwrap();
        } else {
            client.chmod(node, 0o755).unwrap();
        }
        assert_eq!(getxattr(place.at("file"), name, &mut [0u8; 32]), Err(Errno::NODATA));
    }
}

#[test]
fn only_the_users_own_xattrs_pass() {
    let (_place, mut client) = Place::new();
    let (node, _) = client.create(ROOT, "file", 0o4755).unwrap();
    client.set_xattr(node, "user.colour", b"red").unwrap();
    assert_eq!(client.get_xattr(node, "user.colour", 3).unwrap(), b"red");
    assert_eq!(client.get_xattr(node, "user.colour", 2), Err(Errno::RANGE));
    assert_eq!(parse::<Count>(client.get_xattr(node, "user.colour", 0).unwrap()).count, 3);
    for name in ["security.capability", "trusted.a", "system.posix_acl_access"] {
        assert_eq!(client.set_xattr(node, name, b"x"), Err(Errno::OPNOTSUPP));
    }
    let ours = "user.bulkhead.view";
    assert_eq!(client.set_xattr(node, ours, b"x"), Err(Errno::PERM));
    assert_eq!(client.get_xattr(node, ours, 99), Err(Errno::NODATA));
    assert_eq!(client.named(O::RemoveXattr, node, b"", ours), Err(Errno::PERM));
    let room = Count { count: 99, unused: 0 };
    assert_eq!(client.call(O::ListXattrs, node, &[room.as_bytes()]).unwrap(), b"user.colour\0");
    client.named(O::RemoveXattr, node, b"", "user.colour").unwrap();
    assert_eq!(client.get_xattr(node, "user.colour", 3), Err(Errno::NODATA));
}

#[test]
fn the_files_of_proc_are_not_opened() {
    if Mount::is_allowed() {
        let (place, mut client) = Place::new();
        let _mount = Mount::new(place.at("proc"), "proc");
        assert!(fs::read(place.at("proc/version")).is_ok());
        let node = client.walk("proc/version");
        assert_eq!(client.contents(node), Err(Errno::PERM));
    }
}
