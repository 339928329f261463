use std::fs::File;

use bulkhead_abi::fuse::{FLOCK, LOCK_END, Lock, Locking, Operation as O, ROOT};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::{Errno, Result};
use zerocopy::IntoBytes;

use crate::client::{Client, READ_ONLY, READ_WRITE, parse};
use crate::setting::{Place, alone};

pub const READ: u32 = libc::F_RDLCK as u32;
pub const WRITE: u32 = libc::F_WRLCK as u32;
pub const UNLOCK: u32 = libc::F_UNLCK as u32;

pub fn locking(handle: u64, owner: u64, kind: u32, start: u64, end: u64) -> Locking {
    let lock = Lock { start, end, kind, pid: 100 + owner as u32 };
    Locking { handle, owner, lock, ..Default::default() }
}

impl Client {
    pub fn lock(&mut self, locking: Locking) -> Result<()> {
        self.call(O::SetLock, 0, &[locking.as_bytes()]).map(drop)
    }

    fn obstacle(&mut self, locking: Locking) -> Lock {
        parse(self.call(O::GetLock, 0, &[locking.as_bytes()]).unwrap())
    }
}

// The tests that wait for a descriptor to close run alone, since another test's fork would hold it.

#[test]
fn record_locks_exclude_the_hosts_programs() {
    alone(|| {
        let (place, mut client) = Place::new();
        let (node, handle) = client.create(ROOT, "file", 0o644).unwrap();
        let host = File::options().read(true).write(true).open(place.at("file")).unwrap();
        // Both sides are one process here, which would lose the host's lock if it closed the file.
        client.lock(locking(handle, 1, READ, 0, 0)).unwrap();
        fcntl_lock(&host, FlockOperation::NonBlockingLockShared).unwrap();
        let wanted = locking(handle, 1, WRITE, 5, 9);
        assert_eq!(client.lock(wanted), Err(Errno::AGAIN));
        assert_eq!(client.obstacle(wanted), Lock { start: 0, end: LOCK_END, kind: READ, pid: 0 });
        fcntl_lock(&host, FlockOperation::Unlock).unwrap();

        client.lock(wanted).unwrap();
        client.release(handle);
        client.forget(node, 1);
        assert_eq!(fcntl_lock(&host, FlockOperation::NonBlockingLockShared), Err(Errno::AGAIN));
        drop(client);
        fcntl_lock(&host, FlockOperation::NonBlockingLockExclusive).unwrap();
    });
}

#[test]
fn record_locks_belong_to_their_owner() {
    let (place, mut client) = Place::new();
    place.write("file", "");
    let node = client.walk("file");
    let [reader, writer] = [READ_ONLY, READ_WRITE].map(|flags| client.open(node, flags).unwrap());
    client.lock(locking(reader, 1, READ, 0, 99)).unwrap();
    assert_eq!(client.lock(locking(reader, 1, WRITE, 0, 0)), Err(Errno::BADF));
    client.lock(locking(writer, 1, WRITE, 10, 19)).unwrap();
    client.lock(locking(writer, 1, WRITE, 20, 29)).unwrap();
    client.lock(locking(writer, 1, UNLOCK, 50, 59)).unwrap();
    assert_eq!(client.obstacle(locking(writer, 1, WRITE, 0, 99)).kind, UNLOCK);
    for (kind, start, end) in [(READ, 0, 9), (WRITE, 10, 29), (READ, 30, 49), (READ, 60, 99)] {
        let found = client.obstacle(locking(writer, 2, WRITE, start, start));
        assert_eq!(found, Lock { start, end, kind, pid: 101 });
    }
    assert_eq!(client.lock(locking(writer, 2, READ, 0, 10)), Err(Errno::AGAIN));
    client.lock(locking(reader, 1, UNLOCK, 0, LOCK_END)).unwrap();
    client.lock(locking(writer, 2, WRITE, 0, LOCK_END)).unwrap();
    assert_eq!(client.lock(locking(writer, 2, WRITE, 9, 8)), Err(Errno::INVAL));
}

#[test]
fn flock_is_real_and_goes_with_its_handle() {
    alone(|| {
        let (place, mut client) = Place::new();
        let file = client.create(ROOT, "file", 0o644).unwrap().1;
        for (name, handle) in [("file", file), ("", client.open_directory(ROOT).unwrap())] {
            let host = File::open(place.at(name)).unwrap();
            let exclusive = Locking { flags: FLOCK, ..locking(handle, 1, WRITE, 0, LOCK_END) };
            host.lock_shared().unwrap();
            assert_eq!(client.lock(exclusive), Err(Errno::AGAIN));
            host.unlock().unwrap();
            client.lock(exclusive).unwrap();
            assert!(host.try_lock_shared().is_err());
            client.release(handle);
            host.try_lock().unwrap();
        }
    });
}
