//! Addresses, and which socket has each.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::sync::{Arc, Weak};
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_socket::Address;
use bulkhead_vfs::{Access, AtFlags, Caller, DirFd, Location, Mode};
use linux_raw_sys::net::{AF_UNIX, sockaddr_un};

use crate::socket::UnixSocket;

const FAMILY: [u8; 2] = (AF_UNIX as u16).to_ne_bytes();
/// Those that are made up have five hexadecimal digits.
const AUTOMATIC_NAMES: u32 = 1 << 20;

pub static NAMES: Mutex<Names> = Mutex::new(Names { bound: BTreeMap::new(), last_made: 0 });

pub struct Names {
    bound: BTreeMap<Key, Weak<UnixSocket>>,
    last_made: u32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// Each kind of socket has abstract names of its own.
    Abstract(u32, Box<[u8]>),
    /// A file system's minor number, and a node's number there. Neither is ever used again.
    File(u32, u64),
}

pub struct Name {
    address: Address,
    key: Key,
}

impl Name {
    pub fn nobody() -> Address {
        Address::new(&FAMILY)
    }

    /// A path with a NUL after it, or an abstract name with one before it.
    pub fn written(&self) -> &[u8] {
        &self.address.bytes()[FAMILY.len()..]
    }

    /// For a path, its file system's minor number and its inode number.
    pub fn file(&self) -> Option<(u32, u64)> {
        if let Key::File(device, inode) = self.key { Some((device, inode)) } else { None }
    }
}

impl Key {
    fn of(file: &Location) -> Self {
        let status = file.status();
        Key::File(status.device.minor, status.number)
    }
}

enum Written<'a> {
    Nothing,
    /// With its leading NUL.
    Abstract(&'a [u8]),
    Path(&'a [u8]),
}

fn parse(address: &[u8]) -> Result<Written<'_>> {
    let rest = address.strip_prefix(&FAMILY).filter(|_| address.len() <= size_of::<sockaddr_un>());
    Ok(match rest.ok_or(Errno::EINVAL)? {
        [] => Written::Nothing,
        name @ [0, ..] => Written::Abstract(name),
        path => Written::Path(path.split(|&byte| byte == 0).next().unwrap_or(path)),
    })
}

pub fn find(caller: &Caller, address: &[u8], kind: u32) -> Result<Arc<UnixSocket>> {
    let key = match parse(address)? {
        Written::Nothing => return Err(Errno::EINVAL),
        Written::Abstract(name) => Key::Abstract(kind, name.into()),
        Written::Path(path) => {
            let file = caller.resolve(DirFd::CWD, path, AtFlags::empty())?;
            file.check_access(&caller.credentials, Access::WRITE)?;
            Key::of(&file)
        }
    };
    let socket = NAMES.lock().bound.get(&key).and_then(Weak::upgrade).ok_or(Errno::ECONNREFUSED)?;
    if socket.kind() == kind { Ok(socket) } else { Err(Errno::EPROTOTYPE) }
}

impl Names {
    fn give(&mut self, socket: &UnixSocket, key: Key, written: &[&[u8]]) -> Result<()> {
        if socket.address().is_some() {
            return Err(Errno::EINVAL);
        }
        if self.bound.contains_key(&key) {
            return Err(Errno::EADDRINUSE);
        }
        self.bound.insert(key.clone(), socket.this.clone());
        let address = Address::new(&written.concat());
        socket.state.lock().name = Some(Arc::new(Name { address, key }));
        Ok(())
    }

    fn give_abstract(&mut self, socket: &UnixSocket, name: &[u8]) -> Result<()> {
        self.give(socket, Key::Abstract(socket.kind(), name.into()), &[&FAMILY, name])
    }

    fn make_up(&mut self, socket: &UnixSocket) -> Result<()> {
        if socket.address().is_some() {
            return Ok(());
        }
        for _ in 0..AUTOMATIC_NAMES {
            self.last_made = (self.last_made + 1) % AUTOMATIC_NAMES;
            let name = format!("\0{:05x}", self.last_made);
            if self.give_abstract(socket, name.as_bytes()).is_ok() {
                return Ok(());
            }
        }
        Err(Errno::ENOSPC)
    }

    /// Does nothing if the name is the socket's listener's.
    pub fn forget(&mut self, name: &Name, socket: &UnixSocket) {
        if self.bound.get(&name.key).is_some_and(|holder| holder.ptr_eq(&socket.this)) {
            self.bound.remove(&name.key);
        }
    }
}

impl UnixSocket {
    pub fn address(&self) -> Option<Address> {
        self.state.lock().name.as_ref().map(|name| name.address)
    }

    pub fn take_name(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        let mode = Mode(self.common.permissions.load(Relaxed));
        match parse(address)? {
            Written::Nothing => NAMES.lock().make_up(self),
            Written::Abstract(name) => NAMES.lock().give_abstract(self, name),
            Written::Path(_) if self.address().is_some() => Err(Errno::EINVAL),
            Written::Path(path) => match caller.create_socket(path, mode) {
                Err(Errno::EEXIST) => Err(Errno::EADDRINUSE),
                file => NAMES.lock().give(self, Key::of(&file?), &[&FAMILY, path, b"\0"]),
            },
        }
    }

    /// So that whoever gets its credentials can answer.
    pub fn name_if_passing_credentials(&self) -> Result<()> {
        if self.common.passes_credentials.load(Relaxed) {
            NAMES.lock().make_up(self)
        } else {
            Ok(())
        }
    }
}
