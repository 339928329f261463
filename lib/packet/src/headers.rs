//! The fields of IPv4 (RFC 791) and IPv6 (RFC 8200) that say where a packet goes.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use bulkhead_abi::network::Address;

pub const ICMP_V4: u8 = 1;
pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
pub const ICMP_V6: u8 = 58;

/// [`Headers::parse`] looks at no more of a packet than this.
pub const HEADERS_SIZE: usize = 56;

const V4_MAPPED: u128 = 0xffff << 32;

/// An address of either version, with IPv4's in the form `::ffff:a.b.c.d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ip(pub u128);

impl Ip {
    pub const fn v4(address: Ipv4Addr) -> Self {
        Ip(V4_MAPPED | address.to_bits() as u128)
    }

    pub const fn v6(address: Ipv6Addr) -> Self {
        Ip(address.to_bits())
    }

    pub const fn is_v4(self) -> bool {
        self.0 >> 32 == V4_MAPPED >> 32
    }

    pub const fn octets(self) -> Address {
        self.0.to_be_bytes()
    }

    /// Whether it shares its first `prefix` bits, of 128, with `network`.
    pub const fn is_within(self, network: Ip, prefix: u8) -> bool {
        (self.0 ^ network.0).leading_zeros() >= prefix as u32
    }
}

impl From<Address> for Ip {
    fn from(octets: Address) -> Self {
        Ip(u128::from_be_bytes(octets))
    }
}

impl From<IpAddr> for Ip {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Ip::v4(address),
            IpAddr::V6(address) => Ip::v6(address),
        }
    }
}

impl From<Ip> for IpAddr {
    fn from(ip: Ip) -> Self {
        match ip.is_v4() {
            true => Ipv4Addr::from_bits(ip.0 as u32).into(),
            false => Ipv6Addr::from_bits(ip.0).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub ip: Ip,
    /// Zero for a protocol without ports.
    pub port: u16,
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Endpoint { ip: address.ip().into(), port: address.port() }
    }
}

impl From<Endpoint> for SocketAddr {
    fn from(endpoint: Endpoint) -> Self {
        SocketAddr::new(endpoint.ip.into(), endpoint.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Headers {
    pub source: Endpoint,
    pub destination: Endpoint,
    /// [`TCP`], [`UDP`], or the version's own ICMP.
    pub protocol: u8,
    /// TCP's flags, or ICMP's type.
    pub detail: u8,
    /// Where the protocol's own header starts.
    pub transport: usize,
}

impl Headers {
    /// `start` is the first bytes of a packet of `length`. Only plain, whole packets have headers:
    /// with options, fragments or extensions, two readers could disagree on what follows.
    #[inline]
    pub fn parse(start: &[u8], length: usize) -> Option<Self> {
        let word = |at: usize| Some(u16::from_be_bytes(*start.get(at..)?.first_chunk()?));
        let v4 = |at: usize| Some(Ip::v4(Ipv4Addr::from(*start.get(at..)?.first_chunk::<4>()?)));
        let v6 = |at: usize| Some(Ip::from(*start.get(at..)?.first_chunk::<16>()?));
        let (source, destination, protocol, icmp, transport) = match *start.first()? {
            0x45 if usize::from(word(2)?) == length && word(6)? & 0x3fff == 0 => {
                (v4(12)?, v4(16)?, start[9], ICMP_V4, 20)
            }
            0x60..0x70 if usize::from(word(4)?) + 40 == length => {
                let native = |at| v6(at).filter(|ip| !ip.is_v4());
                (native(8)?, native(24)?, start[6], ICMP_V6, 40)
            }
            _ => return None,
        };
        let ports = [word(transport)?, word(transport + 2)?];
        let (least, ports, detail) = match protocol {
            TCP => (20, ports, *start.get(transport + 13)?),
            UDP => (8, ports, 0),
            _ if protocol == icmp => (8, [0; 2], start[transport]),
            _ => return None,
        };
        (length >= transport + least).then_some(Headers {
            source: Endpoint { ip: source, port: ports[0] },
            destination: Endpoint { ip: destination, port: ports[1] },
            protocol,
            detail,
            transport,
        })
    }

    /// Whether it asks for a TCP connection: SYN without ACK.
    pub fn opens_connection(&self) -> bool {
        self.protocol == TCP && self.detail & 0x12 == 0x02
    }
}
