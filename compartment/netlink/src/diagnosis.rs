//! Listing sockets, as `ss` asks for them. See sock_diag(7).

use core::net::{IpAddr, SocketAddr};

use bulkhead_base::{Errno, Result};
use bulkhead_socket::Status;
use linux_raw_sys::net::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::format::Record;

// From <linux/sock_diag.h>, <linux/inet_diag.h> and <linux/unix_diag.h>.
const BY_FAMILY: u16 = 20;
const OLD_TCP_REQUEST: u16 = 18;
const OLD_DCCP_REQUEST: u16 = 19;
const UNIX_NAME: u16 = 0;
const UNIX_FILE: u16 = 1;
const UNIX_PEER: u16 = 2;
const UNIX_QUEUES: u16 = 4;
const UNIX_SHUTDOWN: u16 = 6;
const UNIX_USER: u16 = 7;
const SHOW_UNIX_USER: u32 = 0x40;

/// A `struct inet_diag_sockid`: the local end first, in the network's byte order.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Ends {
    ports: [[u8; 2]; 2],
    addresses: [[u8; 16]; 2],
    interface: u32,
    cookie: [u8; 8],
}

/// A `struct inet_diag_req_v2`.
#[repr(C)]
#[derive(FromBytes)]
struct InetRequest {
    family: u8,
    protocol: u8,
    extensions: u16,
    statuses: u32,
    ends: Ends,
}

/// A `struct inet_diag_msg`.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
struct InetAnswer {
    family: u8,
    status: u8,
    timer: [u8; 2],
    ends: Ends,
    expires: u32,
    queued: [u32; 2],
    user: u32,
    inode: u32,
}

/// A `struct unix_diag_req`.
#[repr(C)]
#[derive(FromBytes)]
struct UnixRequest {
    family: u32,
    statuses: u32,
    inode: u32,
    shown: u32,
    cookie: [u8; 8],
}

/// A `struct unix_diag_msg`.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
struct UnixAnswer {
    family: u8,
    kind: u8,
    status: u8,
    padding: u8,
    inode: u32,
    cookie: [u8; 8],
}

type Add<'a> = &'a mut dyn FnMut(Record) -> Result<()>;

// GAP: one socket cannot be asked for, and there are no filters, timers or figures of memory. `ss`
// reads `/proc/net` when its filter is refused.
pub fn dump(kind: u16, body: &[u8], add: Add) -> Result<()> {
    match (kind, u32::from(body[0])) {
        (BY_FAMILY, AF_INET | AF_INET6) => match InetRequest::read_from_prefix(body) {
            Ok((request, [])) => dump_inet(&request, add),
            Ok(_) => Err(Errno::EOPNOTSUPP),
            Err(_) => Err(Errno::EINVAL),
        },
        (BY_FAMILY, AF_UNIX) => {
            dump_unix(&UnixRequest::read_from_prefix(body).map_err(|_| Errno::EINVAL)?.0, add)
        }
        (BY_FAMILY | OLD_TCP_REQUEST | OLD_DCCP_REQUEST, _) => Err(Errno::ENOENT),
        _ => Err(Errno::EINVAL),
    }
}

fn is_among(status: Status, statuses: u32) -> bool {
    statuses >> status as u32 & 1 != 0
}

fn padded(end: SocketAddr) -> [u8; 16] {
    match end.ip() {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(address) => address.octets(),
    }
}

fn dump_inet(request: &InetRequest, add: Add) -> Result<()> {
    let protocol = u32::from(request.protocol);
    let kind = match protocol {
        _ if protocol == IPPROTO_TCP as u32 => SOCK_STREAM,
        _ if protocol == IPPROTO_UDP as u32 => SOCK_DGRAM,
        _ => return Err(Errno::ENOENT),
    };
    bulkhead_inet::list(kind, &mut |socket| {
        let ports = [socket.local, socket.remote].map(|end| end.port().to_be_bytes());
        let is_wanted = (socket.identity.family, socket.identity.protocol)
            == (request.family.into(), protocol)
            && is_among(socket.status, request.statuses)
            && request.ends.ports.iter().zip(ports).all(|(&it, port)| it == [0; 2] || it == port);
        let addresses = [socket.local, socket.remote].map(padded);
        let answer = InetAnswer {
            family: request.family,
            status: socket.status as u8,
            timer: [0; 2],
            ends: Ends { ports, addresses, interface: 0, cookie: socket.inode.to_ne_bytes() },
            expires: 0,
            queued: socket.queued.map(|count| count as u32),
            user: socket.user,
            inode: socket.inode as u32,
        };
        if is_wanted { add(Record::new(BY_FAMILY, &answer)) } else { Ok(()) }
    })
}

fn dump_unix(request: &UnixRequest, add: Add) -> Result<()> {
    let shows = |attribute: u16| request.shown >> attribute & 1 != 0;
    bulkhead_unix::list(&mut |socket| {
        if socket.inode == 0 || !is_among(socket.status, request.statuses) {
            return Ok(());
        }
        let answer = UnixAnswer {
            family: AF_UNIX as u8,
            kind: socket.kind as u8,
            status: socket.status as u8,
            padding: 0,
            inode: socket.inode as u32,
            cookie: socket.inode.to_ne_bytes(),
        };
        let (mut record, name) = (Record::new(BY_FAMILY, &answer), socket.name.as_deref());
        if let Some(name) = name.filter(|_| shows(UNIX_NAME)) {
            record = record.with(UNIX_NAME, name.written());
        }
        if let Some((device, inode)) = name.and_then(|it| it.file()).filter(|_| shows(UNIX_FILE)) {
            record = record.with(UNIX_FILE, &[inode as u32, device]);
        }
        if let Some(peer) = socket.peer_inode.filter(|_| shows(UNIX_PEER)) {
            record = record.with(UNIX_PEER, &(peer as u32));
        }
        if shows(UNIX_QUEUES) {
            record = record.with(UNIX_QUEUES, &socket.queued.map(|count| count as u32));
        }
        if request.shown & SHOW_UNIX_USER != 0 {
            record = record.with(UNIX_USER, &socket.user);
        }
        let shut = u8::from(socket.shut.read) | u8::from(socket.shut.write) << 1;
        add(record.with(UNIX_SHUTDOWN, &shut))
    })
}
