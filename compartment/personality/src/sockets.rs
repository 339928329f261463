//! Making sockets: which crate serves each family.

use bulkhead_base::{Errno, Result, UserPointer};
use bulkhead_socket::{Family, SocketType};
use bulkhead_vfs::{Caller, Fd};
use linux_raw_sys::net::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX};

pub fn socket(caller: &Caller, family: Family, wanted: SocketType, protocol: u32) -> Result<Fd> {
    let kind = wanted.kind()?;
    let opened = match family.0 {
        AF_UNIX => bulkhead_unix::open(kind, protocol),
        AF_INET | AF_INET6 => bulkhead_inet::open(caller, family.0, kind, protocol),
        AF_NETLINK => bulkhead_netlink::open(kind, protocol),
        _ => Err(Errno::EAFNOSUPPORT),
    };
    bulkhead_socket::install(caller, opened?, wanted)
}

pub fn socketpair(
    caller: &Caller,
    family: Family,
    wanted: SocketType,
    protocol: u32,
    out: UserPointer<[i32; 2]>,
) -> Result<()> {
    let kind = wanted.kind()?;
    let pair = match family.0 {
        AF_UNIX => bulkhead_unix::pair(caller, kind, protocol),
        AF_INET | AF_INET6 | AF_NETLINK => Err(Errno::EOPNOTSUPP),
        _ => Err(Errno::EAFNOSUPPORT),
    };
    bulkhead_socket::install_pair(caller, pair?, wanted, out)
}
