//! A FUSE client that uses the nodes and handles that it was given, and sometimes others.

use bulkhead_abi::fuse::{Operation as O, *};
use zerocopy::{FromBytes, IntoBytes};

use crate::Case;

const SERIAL: u64 = 7;
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "link"];
const ODD_NAMES: [&str; 7] = ["", ".", "..", "a/b", "link/file", "../outside", "../outside/file"];

#[derive(Default)]
pub struct Client {
    directories: Vec<u64>,
    others: Vec<u64>,
    files: Vec<u64>,
    listings: Vec<u64>,
}

/// Each operation, and those that make or open something several times.
pub fn operations() -> Vec<O> {
    let making =
        [O::Create, O::Create, O::MakeDirectory, O::Lookup, O::Open, O::Write, O::SetXattr];
    (0..0x5000).filter_map(O::from_number).chain(making).chain(making).collect()
}

fn known(case: &mut Case, numbers: &[u64]) -> u64 {
    match numbers.is_empty() || case.one_in(12) {
        true => case.mostly(&[0, 1, 1, 2, 3, 4, 5]),
        false => case.pick(&numbers[numbers.len().saturating_sub(6)..]),
    }
}

fn name(case: &mut Case) -> Vec<u8> {
    let name = match case.u8(..16) {
        0 => case.pick(&ODD_NAMES).to_owned(),
        1 => case.alphabetic().to_string().repeat(case.pick(&[200, 255, 256, 5000])),
        _ => case.pick(&NAMES).to_owned(),
    };
    (name + "\0").into()
}

fn attribute(case: &mut Case) -> Vec<u8> {
    let odd = ["", "user.", "trusted.a", "security.capability", "system.posix_acl_access"];
    let names: &[&str] = if case.one_in(6) { &odd } else { &["user.a", "user.b"] };
    [case.pick(names), "\0"].concat().into()
}

fn offset(case: &mut Case) -> u64 {
    let any = case.u64(..200_000);
    case.mostly(&[0, 0, 1, 4095, 4096, 8192, any, any & !4095, LOCK_END - 5000])
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|&word| (word as u32).to_ne_bytes()).collect()
}

impl Client {
    fn directory(&self, case: &mut Case) -> u64 {
        if case.bool() { ROOT } else { known(case, &self.directories) }
    }

    fn node(&self, case: &mut Case) -> u64 {
        if case.one_in(5) { self.directory(case) } else { known(case, &self.others) }
    }

    pub fn request(&self, case: &mut Case, operation: O) -> Vec<u8> {
        let node = match operation {
            O::GetAttributes | O::SetAttributes | O::ReadLink | O::Open => self.node(case),
            O::SetXattr | O::GetXattr | O::ListXattrs | O::RemoveXattr => self.node(case),
            _ => self.directory(case),
        };
        let mut body = self.body(case, operation);
        if case.one_in(30) {
            body.truncate(case.usize(..=body.len()));
        }
        let whole = (size_of::<Request>() + body.len()) as u32;
        let length = if case.one_in(50) { case.edge() as u32 } else { whole };
        let [uid, gid] = [(); 2].map(|()| case.mostly(&[0, 0, 1000]) as u32);
        let (operation, serial) = (operation as u32, SERIAL);
        let head = Request { length, operation, serial, node, uid, gid, pid: 1, unused: 0 };
        [head.as_bytes(), &body].concat()
    }

    fn body(&self, case: &mut Case, operation: O) -> Vec<u8> {
        let lists = [O::ReadDirectory, O::ReleaseDirectory, O::SynchroniseDirectory];
        let is_listing = lists.contains(&operation) != case.one_in(20);
        let handle = known(case, if is_listing { &self.listings } else { &self.files });
        let mode = case.mostly(&[0o644, 0o755, 0o755, 0o700, 0, 0o7777]);
        // Read-only, write-only and both; then with `O_APPEND` and `O_DIRECT`.
        let flags = case.mostly(&[0, 1, 2, 2, 2, 2, 0o2002, 0o40002]);
        let size = case.pick(&[0, 1, 100, 100, 4096, 4096, 5000, 8192, 70_000]);
        let wide = |words: &[u64]| words.as_bytes().to_vec();
        match operation {
            O::Lookup | O::Unlink | O::RemoveDirectory => name(case),
            O::GetAttributes => wide(&[case.u64(..2), handle]),
            O::SetAttributes => SetAttributes {
                fields: Fields::from_bits_retain(case.u32(..1024) & case.u32(..)),
                handle,
                size: offset(case),
                seconds: [(); 3].map(|()| case.mostly(&[1, 1 << 30]) as i64),
                nanoseconds: [(); 3].map(|()| case.mostly(&[0, 999_999_999]) as u32),
                mode: mode as u32,
                uid: case.mostly(&[0, 1000]) as u32,
                ..SetAttributes::default()
            }
            .as_bytes()
            .into(),
            O::Symlink => [name(case), format!("{}\0", case.pick(&ODD_NAMES)).into()].concat(),
            O::MakeNode => {
                let kind = case.pick(&[8, 8, 1, 2, 6, 12, 4, 10, 0]) << 12;
                [words(&[kind | mode, case.pick(&[0, 0x103]), 0, 0]), name(case)].concat()
            }
            O::MakeDirectory => [words(&[mode, 0]), name(case)].concat(),
            O::Create => [words(&[flags, mode, 0, 0]), name(case)].concat(),
            O::Link => [wide(&[self.node(case)]), name(case)].concat(),
            O::Rename => [wide(&[self.directory(case)]), name(case), name(case)].concat(),
            O::RenameWithFlags => {
                let head = wide(&[self.directory(case), case.mostly(&[0, 1, 2, 2, 4])]);
                [head, name(case), name(case)].concat()
            }
            O::Open => wide(&[flags]),
            O::OpenDirectory => wide(&[case.mostly(&[0])]),
            O::Read | O::ReadDirectory => {
                wide(&[handle, offset(case), case.mostly(&[size]), 0, flags])
            }
            O::Write => {
                let head = wide(&[handle, offset(case), case.mostly(&[size]), 0, flags]);
                [head, vec![case.u8(..); size as usize]].concat()
            }
            O::Release | O::ReleaseDirectory | O::Flush => wide(&[handle, 0, 0]),
            O::Synchronise | O::SynchroniseDirectory | O::Claim => wide(&[handle, case.u64(..2)]),
            O::SetXattr => {
                let head = words(&[case.mostly(&[size]), case.mostly(&[0, 0, 1, 2])]);
                [head, attribute(case), vec![b'v'; size as usize]].concat()
            }
            O::GetXattr => [wide(&[case.mostly(&[size])]), attribute(case)].concat(),
            O::ListXattrs => wide(&[case.mostly(&[size])]),
            O::RemoveXattr => attribute(case),
            O::GetLock | O::SetLock => {
                let start = offset(case);
                let end = case.mostly(&[start, start.wrapping_add(size), LOCK_END]);
                wide(&[handle, case.u64(..3), start, end, case.mostly(&[0, 1, 2]), case.u64(..2)])
            }
            O::Forget => wide(&[case.mostly(&[1]), self.node(case), case.mostly(&[1, 2])]),
            O::Allocate => {
                // No length lies between these, since it could fill the host's disk.
                let length = case.pick(&[size, size, size, size, 1 << 20, LOCK_END, u64::MAX]);
                wide(&[handle, offset(case), length, case.mostly(&[0, 1, 3, 3, 16, 17])])
            }
            O::Seek => wide(&[handle, offset(case), case.mostly(&[3, 4])]),
            O::ReadLink | O::StatFileSystem | O::SynchroniseAll | O::Init => Vec::new(),
        }
    }

    /// Checks the form of the reply to a request, and learns from it. Returns whether it succeeded.
    pub fn hear(&mut self, case: &mut Case, request: &[u8], reply: &[u8]) -> bool {
        let (request, asked) = Request::read_from_prefix(request).unwrap();
        let operation = O::from_number(request.operation).unwrap();
        if operation == O::Forget {
            return false;
        }
        let (Reply { length, error, serial }, body) = Reply::read_from_prefix(reply).unwrap();
        assert_eq!((length as usize, serial), (reply.len(), SERIAL), "{operation:?}");
        assert!(reply.len() <= MAX_MESSAGE && (-133..=0).contains(&error), "{operation:?}");
        case.count(operation, error == 0);
        if error != 0 {
            assert_eq!(body, b"", "{operation:?}");
            return false;
        }
        let handle = |bytes| Opened::read_from_bytes(bytes).unwrap().handle;
        match operation {
            O::Lookup | O::Symlink | O::MakeNode | O::MakeDirectory | O::Link | O::Create => {
                let (entry, rest) = Entry::read_from_prefix(body).unwrap();
                let is_directory = entry.attributes.mode >> 12 == 4;
                if is_directory { &mut self.directories } else { &mut self.others }
                    .push(entry.node);
                self.files.extend((operation == O::Create).then(|| handle(rest)));
            }
            O::Open => self.files.push(handle(body)),
            O::OpenDirectory => self.listings.push(handle(body)),
            O::Read | O::ReadDirectory => {
                assert!(body.len() <= Transfer::read_from_prefix(asked).unwrap().0.size as usize);
            }
            _ => {}
        }
        true
    }
}
