//! Opening a tap device that the user has made, and making one.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{self, Mode, OFlags};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, netdevice};

/// The size of `struct virtio_net_hdr`, which goes before each frame.
pub(crate) const OFFLOAD_HEADER: usize = 10;
/// Every IPv4 host takes packets of this length.
pub(crate) const LEAST_MTU: u32 = 576;

#[derive(Debug, thiserror::Error)]
pub enum TapError {
    #[error(
        "the host has no interface named {0:?}. Make a tap with \
         `sudo ip tuntap add NAME mode tap user $USER`."
    )]
    Missing(String),
    #[error("the interface {0:?} is not a tap, or is one with several queues")]
    NotATap(String),
    #[error("the tap {0:?} is in use by another program or network")]
    Busy(String),
    #[error("the tap {0:?} belongs to another user. Make it again with `user $USER`.")]
    NotOurs(String),
    #[error("cannot open /dev/net/tun: {0}")]
    NoDevice(io::Error),
    #[error("cannot open the tap {0:?}: {1}")]
    Other(String, io::Error),
}

/// For [`Tap::device`](crate::Tap::device). It never creates an interface.
pub fn open_tap(name: &str) -> Result<OwnedFd, TapError> {
    interface_index(name).ok_or_else(|| TapError::Missing(name.to_owned()))?;
    let device = open_device().map_err(TapError::NoDevice)?;
    attach(&device, name, 0).map_err(|error| match error.raw_os_error() {
        Some(libc::EINVAL) => TapError::NotATap(name.to_owned()),
        Some(libc::EBUSY) => TapError::Busy(name.to_owned()),
        Some(libc::EPERM) => TapError::NotOurs(name.to_owned()),
        _ => TapError::Other(name.to_owned(), error),
    })?;
    Ok(device)
}

/// It lasts as long as the descriptor. The error is `EBUSY` if the name is taken.
pub(crate) fn create_tap(name: &str) -> io::Result<OwnedFd> {
    let device = open_device()?;
    attach(&device, name, libc::IFF_TUN_EXCL).map(|()| device)
}

fn open_device() -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(fs::open("/dev/net/tun", flags, Mode::empty())?)
}

pub struct TapFacts {
    /// A tap that is deleted and made again has another.
    pub index: u32,
    pub mtu: u32,
}

pub fn describe_tap(name: &str) -> Result<TapFacts, TapError> {
    let index = interface_index(name).ok_or_else(|| TapError::Missing(name.to_owned()))?;
    Ok(TapFacts { index, mtu: mtu(name).map_err(|error| TapError::Other(name.to_owned(), error))? })
}

/// `/sys` may show another network namespace than ours, and a socket cannot.
fn mtu(name: &str) -> io::Result<u32> {
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let mut request = request_about(name);
    // SAFETY: netdevice(7) gives this request that type of argument, and has it set that member.
    unsafe {
        match libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFMTU as _, &raw mut request) {
            0 => Ok(request.ifr_ifru.ifru_mtu as u32),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn request_about(name: &str) -> libc::ifreq {
    // SAFETY: the structure is plain data.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (to, from) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *to = from as libc::c_char;
    }
    request
}

pub(crate) fn interface_index(name: &str) -> Option<u32> {
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
    netdevice::name_to_index(socket.ok()?, name).ok()
}

fn attach(device: &OwnedFd, name: &str, flags: libc::c_int) -> io::Result<()> {
    let check = |result| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
    let mut request = request_about(name);
    request.ifr_ifru.ifru_flags =
        (flags | libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR) as i16;
    // A tap remembers the size that its last user chose.
    let header = OFFLOAD_HEADER as libc::c_int;
    let offloads = libc::c_ulong::from(libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6);
    let device = device.as_raw_fd();
    // SAFETY: each request gets the type of argument that tun(4) gives it.
    unsafe {
        check(libc::ioctl(device, libc::TUNSETIFF, &raw mut request))?;
        check(libc::ioctl(device, libc::TUNSETVNETHDRSZ, &raw const header))?;
        check(libc::ioctl(device, libc::TUNSETOFFLOAD, offloads))
    }
}
