use std::fs;

use bulkhead_abi::fuse::{LOCK_END, ROOT};
use rustix::io::Errno;
use rustix::process::Resource;

use crate::client::{Client, READ_ONLY};
use crate::locks::{READ, UNLOCK, locking};
use crate::setting::{Mount, Place, alone, limit};

fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

#[test]
fn greedy_grants_leave_descriptors_for_the_others_and_the_daemon() {
    alone(|| {
        limit(Resource::Nofile, 256);
        let (place, _) = Place::new();
        (0..100).for_each(|index| place.write(&index.to_string(), ""));
        let before = descriptors();
        let be_greedy = |_| {
            let mut client = Client::new(place.at(""));
            let node = (0..100).map(|index| client.walk(&index.to_string())).max().unwrap();
            let handle = client.open(node, READ_ONLY).unwrap();
            let error = (0..256).find_map(|_| client.open(node, READ_ONLY).err());
            assert_eq!(error, Some(Errno::NFILE));
            assert_eq!(client.lock(locking(handle, 1, READ, 0, 0)), Err(Errno::NOLCK));
            client
        };
        for _ in 0..2 {
            let clients: Vec<_> = (0..8).map(be_greedy).collect();
            assert!(descriptors() <= before + 192 + clients.len());
            drop(clients);
            assert_eq!(descriptors(), before);
        }
    });
}

#[test]
fn nodes_without_a_descriptor_are_found_again_but_only_beneath_the_folder() {
    alone(|| {
        limit(Resource::Nofile, 32);
        let (place, mut client) = Place::new();
        let nodes: Vec<_> = (0..50)
            .map(|index| {
                place.write(&format!("{index}/sub/file"), &index.to_string());
                client.walk(&format!("{index}/sub/file"))
            })
            .collect();
        client.rename("10", "renamed", 0).unwrap();
        fs::rename(place.at("0"), place.outside("0")).unwrap();
        std::os::unix::fs::symlink("../outside/0", place.at("0")).unwrap();
        assert_eq!(client.contents(nodes[0]), Err(Errno::NOENT));
        for (index, &node) in nodes.iter().enumerate().skip(1) {
            assert_eq!(client.contents(node).unwrap(), index.to_string().as_bytes());
        }
    });
}

#[test]
fn directories_that_trade_places_make_no_cycle() {
    let (place, mut client) = Place::new();
    place.write("a/b/file", "text");
    let (a, b) = (client.walk("a"), client.walk("a/b"));
    fs::rename(place.at("a/b"), place.at("b")).unwrap();
    fs::rename(place.at("a"), place.at("b/a")).unwrap();
    assert_eq!(client.lookup(b, "a").unwrap().node, a);
    client.forget(a, u64::MAX);
    client.forget(b, u64::MAX);
    assert_eq!([client.stat(a), client.stat(b)], [Err(Errno::STALE); 2]);
}

#[test]
fn nodes_are_bounded() {
    if Mount::is_allowed() {
        let (place, _) = Place::new();
        let _mount = Mount::new(place.at("fast"), "ramfs");
        let mut client = Client::new(place.at("fast"));
        let made = (0..70_000).map_while(|index| client.symlink(&index.to_string(), "x").ok());
        let nodes: Vec<_> = made.map(|entry| entry.node).collect();
        assert_eq!(nodes.len(), 65_535);
        assert_eq!(client.symlink("more", "x"), Err(Errno::NFILE));
        client.forget(nodes[0], 1);
        client.symlink("more", "x").unwrap();
    }
}

#[test]
fn locked_ranges_are_bounded() {
    let (_place, mut client) = Place::new();
    let handles: Vec<_> =
        (0..64).map(|index| client.create(ROOT, &index.to_string(), 0o644).unwrap().1).collect();
    for &handle in &handles {
        (0..256).for_each(|at| client.lock(locking(handle, 1, READ, 2 * at, 2 * at)).unwrap());
    }
    let more = locking(handles[0], 2, READ, 0, 0);
    assert_eq!(client.lock(more), Err(Errno::NOLCK));
    client.lock(locking(handles[1], 1, UNLOCK, 0, LOCK_END)).unwrap();
    client.lock(more).unwrap();
}
