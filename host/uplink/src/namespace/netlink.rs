//! Requests to the kernel and its answers. See netlink(7).

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::retry_on_intr;
use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

/// Of `struct nlmsghdr`, and of `struct nlattr`.
const HEADER: usize = 16;
const ATTRIBUTE_HEADER: usize = 4;
const ALIGNMENT: usize = 4;
/// The kernel cuts a list into datagrams of at most half of this.
const BUFFER: usize = 64 << 10;

const NESTED: u16 = libc::NLA_F_NESTED as u16;
const ERROR: u16 = libc::NLMSG_ERROR as u16;
const DONE: u16 = libc::NLMSG_DONE as u16;

/// The flags of a request.
pub const UNANSWERED: u16 = 0;
pub const CHANGE: u16 = libc::NLM_F_ACK as u16;
pub const CREATE: u16 = CHANGE | libc::NLM_F_CREATE as u16;
pub const CREATE_NEW: u16 = CREATE | libc::NLM_F_EXCL as u16;
const LIST: u16 = libc::NLM_F_DUMP as u16;

/// A fixed header, and the attributes that follow it.
#[derive(Clone, Default)]
pub struct Body(pub Vec<u8>);

impl Body {
    pub fn with(mut self, kind: u16, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.0.extend(((ATTRIBUTE_HEADER + value.len()) as u16).to_ne_bytes());
        self.0.extend(kind.to_ne_bytes());
        self.0.extend(value);
        self.0.resize(self.0.len().next_multiple_of(ALIGNMENT), 0);
        self
    }

    pub fn with_text(self, kind: u16, text: &str) -> Self {
        self.with(kind, [text.as_bytes(), b"\0"].concat())
    }

    pub fn nest(self, kind: u16, fill: impl FnOnce(Body) -> Body) -> Self {
        self.with(kind | NESTED, fill(Body::default()).0)
    }
}

#[derive(Clone, Copy)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    pub fn get(self, wanted: u16) -> Option<&'a [u8]> {
        let mut rest = self.0;
        loop {
            let length = usize::from(u16::from_ne_bytes(field(rest, 0)?));
            let value = rest.get(ATTRIBUTE_HEADER..length)?;
            if u16::from_ne_bytes(field(rest, 2)?) & libc::NLA_TYPE_MASK as u16 == wanted {
                return Some(value);
            }
            rest = rest.get(length.next_multiple_of(ALIGNMENT)..)?;
        }
    }

    pub fn number(self, kind: u16) -> Option<u32> {
        number(self.get(kind)?, 0)
    }

    /// It is safe on a terminal.
    pub fn text(self, kind: u16) -> Option<String> {
        Some(self.get(kind)?.split(|&byte| byte == 0).next()?.escape_ascii().to_string())
    }
}

pub fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

pub fn number(bytes: &[u8], at: usize) -> Option<u32> {
    field(bytes, at).map(u32::from_ne_bytes)
}

/// It speaks of the namespace in which it was opened, from whichever thread.
pub struct Netlink {
    socket: OwnedFd,
    sequence: u32,
}

impl Netlink {
    pub fn routing() -> io::Result<Self> {
        Self::open(None)
    }

    pub fn netfilter() -> io::Result<Self> {
        Self::open(Some(net::netlink::NETFILTER))
    }

    fn open(protocol: Option<Protocol>) -> io::Result<Self> {
        let (family, flags) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
        let socket = net::socket_with(family, SocketType::RAW, flags, protocol)?;
        Ok(Self { socket, sequence: 0 })
    }

    pub fn ask(&mut self, kind: u16, flags: u16, body: Body) -> io::Result<()> {
        self.exchange(&[(kind, flags, body)]).map(drop)
    }

    /// The body of each entry.
    pub fn list(&mut self, kind: u16, body: Body) -> io::Result<Vec<Vec<u8>>> {
        self.exchange(&[(kind, LIST, body)])
    }

    /// Sends the requests together, each a kind, flags and a body, and fails with the first that does.
    pub fn exchange(&mut self, requests: &[(u16, u16, Body)]) -> io::Result<Vec<Vec<u8>>> {
        self.sequence += 1;
        let mut bytes = Vec::new();
        for (kind, flags, Body(body)) in requests {
            bytes.extend(((HEADER + body.len()) as u32).to_ne_bytes());
            bytes
                .extend([*kind, flags | libc::NLM_F_REQUEST as u16].map(u16::to_ne_bytes).concat());
            bytes.extend([self.sequence, 0].map(u32::to_ne_bytes).concat());
            bytes.extend(body);
        }
        retry_on_intr(|| net::send(&self.socket, &bytes, SendFlags::empty()))?;

        let mut unanswered = requests.iter().filter(|(_, flags, _)| *flags != UNANSWERED).count();
        let (mut buffer, mut entries) = (vec![0; BUFFER], Vec::new());
        while unanswered > 0 {
            // The kernel answers within our own calls, so waiting would bring nothing.
            let (length, _) = net::recv(&self.socket, &mut buffer[..], RecvFlags::DONTWAIT)?;
            for (kind, _, body) in messages(&buffer[..length]).filter(|it| it.1 == self.sequence) {
                match (kind, field(body, 0).map_or(0, i32::from_ne_bytes)) {
                    (ERROR | DONE, 0..) => unanswered = unanswered.saturating_sub(1),
                    (ERROR | DONE, code) => return Err(io::Error::from_raw_os_error(-code)),
                    _ => entries.push(body.to_vec()),
                }
            }
        }
        Ok(entries)
    }
}

/// Each with its kind and its sequence number.
pub fn messages(mut rest: &[u8]) -> impl Iterator<Item = (u16, u32, &[u8])> {
    std::iter::from_fn(move || {
        let length = number(rest, 0)? as usize;
        let body = rest.get(HEADER..length)?;
        let message = (u16::from_ne_bytes(field(rest, 4)?), number(rest, 8)?, body);
        rest = rest.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
        Some(message)
    })
}
