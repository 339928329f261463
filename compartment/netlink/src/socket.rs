//! The socket: its port, and the answers that wait in it.

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_socket::{Address, Common, Envelope, Identity, Letter, Protocol};
use bulkhead_vfs::{Caller, Events, Sink, Source};
use linux_raw_sys::net::{AF_NETLINK, MSG_PEEK, SOL_NETLINK};
use linux_raw_sys::netlink::{
    NETLINK_ADD_MEMBERSHIP, NETLINK_CAP_ACK, NETLINK_DROP_MEMBERSHIP, NETLINK_EXT_ACK,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{format, requests};

const BUFFER_SIZE: u32 = 212_992;
/// Ports that are made up count down from here, clear of any process's number.
const FIRST_SPARE_PORT: u32 = -4097_i32 as u32;

/// Locked after a socket's state. GAP: on Linux each protocol has ports of its own.
static PORTS: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// A `struct sockaddr_nl`. Port zero is the kernel's.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Name {
    family: u16,
    padding: u16,
    port: u32,
    groups: u32,
}

impl Name {
    fn parse(address: &[u8]) -> Result<Self> {
        let name = Self::read_from_prefix(address).ok().map(|(name, _)| name);
        name.filter(|name| name.family == AF_NETLINK as u16).ok_or(Errno::EINVAL)
    }

    fn address(port: u32, groups: u32) -> Address {
        Address::new(Name { family: AF_NETLINK as u16, padding: 0, port, groups }.as_bytes())
    }

    /// It takes `CAP_NET_ADMIN` to send to anyone else.
    fn check_is_kernel(address: &[u8]) -> Result<()> {
        let Name { port, groups, .. } = Self::parse(address)?;
        if port == 0 && groups == 0 { Ok(()) } else { Err(Errno::EPERM) }
    }
}

pub struct NetlinkSocket {
    common: Common,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Zero until it is bound.
    port: u32,
    groups: u32,
    is_brief: bool,
    inbox: VecDeque<Vec<u8>>,
    unread: usize,
}

impl State {
    fn ensure_port(&mut self, caller: &Caller) {
        if self.port == 0 {
            let mut ports = PORTS.lock();
            let candidates = [caller.owner.process_id()].into_iter();
            let mut candidates = candidates.chain((1..=FIRST_SPARE_PORT).rev());
            self.port = candidates.find(|&port| ports.insert(port)).unwrap_or(0);
        }
    }
}

impl NetlinkSocket {
    pub fn new(identity: Identity) -> Self {
        Self { common: Common::new(identity, BUFFER_SIZE, BUFFER_SIZE), state: Mutex::default() }
    }

    pub fn deliver(&self, message: &[u8]) {
        let mut state = self.state.lock();
        let is_full = state.unread > self.common.receive_buffer.load(Relaxed) as usize;
        if is_full || state.inbox.try_reserve(1).is_err() {
            self.common.fail(Errno::ENOBUFS);
        } else {
            state.unread += message.len();
            state.inbox.push_back(message.into());
        }
        drop(state);
        self.common.readable.wake_all();
    }
}

impl Protocol for NetlinkSocket {
    fn common(&self) -> &Common {
        &self.common
    }

    fn close(&self) {
        let port = self.state.lock().port;
        PORTS.lock().remove(&port);
    }

    fn bind(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        let (Name { port, groups, .. }, mut state) = (Name::parse(address)?, self.state.lock());
        match (state.port, port) {
            (0, 0) => state.ensure_port(caller),
            (0, _) if PORTS.lock().insert(port) => state.port = port,
            (0, _) => return Err(Errno::EADDRINUSE),
            (own, _) if own != port => return Err(Errno::EINVAL),
            _ => {}
        }
        state.groups = groups;
        Ok(())
    }

    fn connect(&self, caller: &Caller, address: &[u8]) -> Result<()> {
        Name::check_is_kernel(address).map(|()| self.state.lock().ensure_port(caller))
    }

    fn local_address(&self) -> Address {
        let state = self.state.lock();
        Name::address(state.port, state.groups)
    }

    fn peer_address(&self) -> Result<Address> {
        Ok(Name::address(0, 0))
    }

    fn send(&self, caller: &Caller, source: &mut Source, letter: &Letter) -> Result<()> {
        letter.to.filter(|to| !to.is_empty()).map_or(Ok(()), Name::check_is_kernel)?;
        let (length, mut bytes) = (source.remaining(), Vec::new());
        if length > self.common.send_buffer.load(Relaxed) as usize {
            return Err(Errno::EMSGSIZE);
        }
        bytes.try_reserve_exact(length)?;
        bytes.resize(length, 0);
        if source.take(&mut bytes)? < length {
            return Err(Errno::EFAULT);
        }
        let mut state = self.state.lock();
        state.ensure_port(caller);
        for (header, body) in format::messages(&bytes) {
            if state.unread > self.common.receive_buffer.load(Relaxed) as usize {
                self.common.fail(Errno::ENOBUFS);
                break;
            }
            let protocol = self.common.identity.protocol;
            let answers = requests::answer(protocol, header, body, state.port, state.is_brief);
            state.inbox.try_reserve(answers.len())?;
            state.unread += answers.iter().map(Vec::len).sum::<usize>();
            state.inbox.extend(answers);
        }
        drop(state);
        self.common.readable.wake_all();
        Ok(())
    }

    fn receive(&self, _: &Caller, sink: &mut Sink, envelope: &mut Envelope) -> Result<()> {
        self.common.check()?;
        let mut state = self.state.lock();
        let answer = state.inbox.front().ok_or(Errno::EAGAIN)?;
        (envelope.length, envelope.from) = (answer.len(), Some(Name::address(0, 0)));
        let result = sink.put(answer);
        if envelope.flags & MSG_PEEK == 0 {
            state.inbox.pop_front();
            state.unread -= envelope.length;
        }
        result.map(drop)
    }

    fn poll(&self) -> Events {
        let is_empty = self.state.lock().inbox.is_empty();
        if is_empty { Events::WRITABLE } else { Events::WRITABLE | Events::READABLE }
    }

    fn queued(&self) -> Result<[usize; 2]> {
        Err(Errno::ENOTTY)
    }

    fn set_option(&self, level: u32, name: u32, value: &[u8]) -> Result<()> {
        let number = u32::read_from_prefix(value).map_or(0, |(number, _)| number);
        // Only the first 32 groups show in the socket's name.
        let group = 1_u32.checked_shl(number.wrapping_sub(1)).unwrap_or(0);
        let mut state = self.state.lock();
        match name {
            _ if level != SOL_NETLINK => return Err(Errno::ENOPROTOOPT),
            NETLINK_ADD_MEMBERSHIP | NETLINK_DROP_MEMBERSHIP if number == 0 => {
                return Err(Errno::EINVAL);
            }
            NETLINK_ADD_MEMBERSHIP => state.groups |= group,
            NETLINK_DROP_MEMBERSHIP => state.groups &= !group,
            NETLINK_CAP_ACK => state.is_brief = number != 0,
            // It permits an error to carry a text, and none here has one.
            NETLINK_EXT_ACK => {}
            _ => return Err(Errno::ENOPROTOOPT),
        }
        Ok(())
    }
}
