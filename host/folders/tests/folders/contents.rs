use std::{fs, thread};

use bulkhead_abi::fuse::{Operation as O, *};
use rustix::io::Errno;
use rustix::process::Resource;
use zerocopy::IntoBytes;

use crate::client::{Client, READ_ONLY, READ_WRITE, parse};
use crate::setting::{Mount, Place, alone, limit};

#[test]
fn appends_from_two_grants_do_not_overwrite_each_other() {
    let (place, _) = Place::new();
    place.write("log", "");
    thread::scope(|scope| {
        for mut client in [Client::new(place.at("log")), Client::new(place.at("log"))] {
            scope.spawn(move || {
                let handle = client.open(ROOT, READ_WRITE).unwrap();
                let flags = libc::O_APPEND as u32;
                let append = Transfer { handle, size: 5, flags, ..Default::default() };
                for _ in 0..500 {
                    client.call(O::Write, ROOT, &[append.as_bytes(), b"line\n"]).unwrap();
                }
            });
        }
    });
    assert_eq!(fs::read_to_string(place.at("log")).unwrap(), "line\n".repeat(1000));
}

#[test]
fn holes_are_punched_and_found() {
    const PART: u64 = MAX_DATA as u64 / 4;
    let (_place, mut client) = Place::new();
    let (node, handle) = client.create(ROOT, "file", 0o644).unwrap();
    assert_eq!(client.write(handle, 0, &vec![1; MAX_DATA]), Ok(MAX_DATA as u32));
    let mode = (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE) as u32;
    let punch = Allocate { handle, offset: PART, length: PART, mode, unused: 0 };
    client.call(O::Allocate, node, &[punch.as_bytes()]).unwrap();
    for (whence, offset) in [(libc::SEEK_HOLE, 0), (libc::SEEK_DATA, PART)] {
        let seek = Seek { handle, offset, whence: whence as u32, unused: 0 };
        assert_eq!(client.call(O::Seek, node, &[seek.as_bytes()]).map(parse), Ok(offset + PART));
    }
    let all = Transfer { handle, size: MAX_DATA as u32, ..Default::default() };
    let data = client.call(O::Read, node, &[all.as_bytes()]).unwrap();
    assert!(data == [1, 0, 1, 1].map(|byte| vec![byte; PART as usize]).concat());
    assert_eq!(client.call(O::Claim, node, &[Claim::default().as_bytes()]), Err(Errno::NOSYS));
    let reader = client.open(node, READ_ONLY).unwrap();
    assert_eq!(client.write(reader, 0, b"x"), Err(Errno::BADF));
}

#[test]
fn times_are_set_one_by_one() {
    let (_place, mut client) = Place::new();
    let (node, _) = client.create(ROOT, "file", 0o644).unwrap();
    let fields = Fields::ACCESSED | Fields::MODIFIED;
    let both = SetAttributes {
        fields,
        seconds: [10, 20, 0],
        nanoseconds: [1, 2, 0],
        ..Default::default()
    };
    assert_eq!(client.set(node, both).unwrap().nanoseconds[..2], [1, 2]);
    let now = SetAttributes { fields: Fields::MODIFIED | Fields::MODIFIED_NOW, ..both };
    let seconds = client.set(node, now).unwrap().seconds;
    assert_eq!(seconds[..2], [10, seconds[2]]);
}

#[test]
fn a_full_disk_says_so_and_a_removal_frees_it() {
    if Mount::is_allowed() {
        let (place, _) = Place::new();
        let _mount = Mount::new(place.at("small"), "tmpfs");
        let mut client = Client::new(place.at("small"));
        let (node, handle) = client.create(ROOT, "file", 0o644).unwrap();
        let data = vec![1; MAX_DATA];
        let error = (0..4).find_map(|part| client.write(handle, part << 20, &data).err());
        assert_eq!(error, Some(Errno::NOSPC));
        let synchronise = Synchronise { handle, ..Default::default() };
        client.call(O::Synchronise, node, &[synchronise.as_bytes()]).unwrap();
        client.call(O::SynchroniseAll, ROOT, &[]).unwrap();
        assert_eq!(client.read(handle).unwrap(), data[..4096]);

        client.walk("file");
        client.release(handle);
        client.unlink(ROOT, "file").unwrap();
        let room: Room = parse(client.call(O::StatFileSystem, ROOT, &[]).unwrap());
        assert_eq!(room.free_blocks * u64::from(room.fragment_size), 2 << 20);
    }
}

#[test]
fn a_file_that_is_too_large_does_not_end_the_daemon() {
    alone(|| {
        let (_place, mut client) = Place::new();
        let (node, handle) = client.create(ROOT, "file", 0o644).unwrap();
        limit(Resource::Fsize, 1 << 20);
        assert_eq!(client.write(handle, 1 << 20, b"x"), Err(Errno::FBIG));
        assert_eq!(client.write(handle, 1 << 62, b"x"), Err(Errno::FBIG));
        assert_eq!(client.write(handle, u64::MAX, b"x"), Err(Errno::INVAL));
        assert_eq!(client.truncate(node, 2 << 20), Err(Errno::FBIG));
        assert_eq!(client.truncate(node, u64::MAX), Err(Errno::INVAL));
    });
}
