//! What the kernel lists of a namespace. See rtnetlink(7), which gives the header of each entry.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::netlink::{Attributes, Body, Netlink, field, number};
use super::splice::TAP;
use crate::{Hop, Mac, Subnet};

// From <linux/rtnetlink.h> and <linux/fib_rules.h>.
const RTAX_MTU: u16 = 2;
const FRA_PRIORITY: u16 = 6;
/// The priority and the table of each rule that a namespace starts with.
const USUAL_RULES: [(u32, u8); 3] =
    [(0, libc::RT_TABLE_LOCAL), (32_766, libc::RT_TABLE_MAIN), (32_767, libc::RT_TABLE_DEFAULT)];

#[derive(Default)]
pub struct Records {
    pub links: Vec<Link>,
    pub addresses: Vec<Address>,
    /// Those of the main table.
    pub routes: Vec<Route>,
    /// Those that were set by hand.
    pub neighbours: Vec<Neighbour>,
    /// The priorities of the routing rules that have been added.
    pub rules: Vec<u32>,
}

pub struct Link {
    pub index: u32,
    pub name: String,
    pub flags: i32,
    pub mtu: u32,
    /// `None` unless it is Ethernet.
    pub mac: Option<Mac>,
}

pub struct Address {
    pub link: u32,
    pub subnet: Subnet,
}

pub struct Route {
    pub destination: Subnet,
    pub link: Option<u32>,
    /// The error says what it has that a [`Hop`] cannot express.
    pub hop: Result<Hop, &'static str>,
    pub metric: u32,
    pub mtu: Option<u32>,
}

pub struct Neighbour {
    pub link: u32,
    pub address: IpAddr,
    pub mac: Mac,
}

impl Records {
    pub fn read(netlink: &mut Netlink) -> io::Result<Self> {
        Ok(Self {
            links: list(netlink, libc::RTM_GETLINK, Link::parse)?,
            addresses: list(netlink, libc::RTM_GETADDR, Address::parse)?,
            routes: list(netlink, libc::RTM_GETROUTE, Route::parse)?,
            neighbours: list(netlink, libc::RTM_GETNEIGH, Neighbour::parse)?,
            rules: match list(netlink, libc::RTM_GETRULE, added_rule) {
                Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Vec::new(),
                rules => rules?,
            },
        })
    }

    /// Those in use. A tunnel's module puts one in every namespace, down and with no address.
    pub fn interfaces(&self) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(|link| {
            let has_address = self.addresses.iter().any(|address| address.link == link.index);
            !link.is(libc::IFF_LOOPBACK)
                && link.name != TAP
                && (link.is(libc::IFF_UP) || has_address)
        })
    }
}

fn list<T>(netlink: &mut Netlink, kind: u16, parse: fn(&[u8]) -> Option<T>) -> io::Result<Vec<T>> {
    let of_every_family = Body(vec![0; 16]);
    Ok(netlink.list(kind, of_every_family)?.iter().filter_map(|entry| parse(entry)).collect())
}

impl Link {
    pub fn parse(entry: &[u8]) -> Option<Self> {
        let attributes = Attributes(entry.get(16..)?);
        let is_ethernet = u16::from_ne_bytes(field(entry, 2)?) == libc::ARPHRD_ETHER;
        let mac = attributes.get(libc::IFLA_ADDRESS).and_then(|mac| mac.try_into().ok());
        Some(Self {
            index: number(entry, 4)?,
            name: attributes.text(libc::IFLA_IFNAME)?,
            flags: number(entry, 8)? as i32,
            mtu: attributes.number(libc::IFLA_MTU)?,
            mac: mac.filter(|_| is_ethernet),
        })
    }

    pub fn is(&self, flag: i32) -> bool {
        self.flags & flag != 0
    }
}

impl Address {
    pub fn parse(entry: &[u8]) -> Option<Self> {
        let ([family, prefix], attributes) = (field(entry, 0)?, Attributes(entry.get(8..)?));
        // Where there are both, the second is the peer's.
        let own = attributes.get(libc::IFA_LOCAL).or(attributes.get(libc::IFA_ADDRESS))?;
        Some(Self { link: number(entry, 4)?, subnet: Subnet { address: ip(family, own)?, prefix } })
    }
}

impl Route {
    pub fn parse(entry: &[u8]) -> Option<Self> {
        let [family, prefix, source_prefix, service, table, _, _, kind] = field(entry, 0)?;
        if table != libc::RT_TABLE_MAIN || number(entry, 8)? & libc::RTM_F_CLONED != 0 {
            return None;
        }
        let attributes = Attributes(entry.get(12..)?);
        let has = |kind| attributes.get(kind).is_some();
        let gateway = attributes.get(libc::RTA_GATEWAY).and_then(|bytes| ip(family, bytes));
        let hop = match kind {
            _ if source_prefix != 0 || service != 0 => Err("depends on more than the destination"),
            libc::RTN_BLACKHOLE | libc::RTN_UNREACHABLE | libc::RTN_PROHIBIT => Ok(Hop::Nowhere),
            _ if has(libc::RTA_MULTIPATH) => Err("has several next hops"),
            _ if has(libc::RTA_VIA) => Err("has a gateway of the other IP version"),
            _ if has(libc::RTA_ENCAP) => Err("encapsulates its packets"),
            libc::RTN_UNICAST => Ok(gateway.map_or(Hop::Direct, Hop::Gateway)),
            _ => Err("is not a unicast route"),
        };
        let address = ip(family, attributes.get(libc::RTA_DST).unwrap_or(&[0; 16]))?;
        let metrics = Attributes(attributes.get(libc::RTA_METRICS).unwrap_or_default());
        Some(Self {
            destination: Subnet { address, prefix },
            link: attributes.number(libc::RTA_OIF),
            hop,
            metric: attributes.number(libc::RTA_PRIORITY).unwrap_or(0),
            mtu: metrics.number(RTAX_MTU).filter(|&mtu| mtu != 0),
        })
    }
}

impl Neighbour {
    pub fn parse(entry: &[u8]) -> Option<Self> {
        let attributes = Attributes(entry.get(12..)?);
        let neighbour = Self {
            link: number(entry, 4)?,
            address: ip(entry[0], attributes.get(libc::NDA_DST)?)?,
            mac: attributes.get(libc::NDA_LLADDR)?.try_into().ok()?,
        };
        (u16::from_ne_bytes(field(entry, 8)?) & libc::NUD_PERMANENT != 0).then_some(neighbour)
    }
}

fn added_rule(entry: &[u8]) -> Option<u32> {
    let [family, _, _, _, table] = field(entry, 0)?;
    let priority = Attributes(entry.get(12..)?).number(FRA_PRIORITY).unwrap_or(0);
    let is_for_ip = matches!(family.into(), libc::AF_INET | libc::AF_INET6);
    (is_for_ip && !USUAL_RULES.contains(&(priority, table))).then_some(priority)
}

fn ip(family: u8, bytes: &[u8]) -> Option<IpAddr> {
    match family.into() {
        libc::AF_INET => field::<4>(bytes, 0).map(|octets| Ipv4Addr::from(octets).into()),
        libc::AF_INET6 => field::<16>(bytes, 0).map(|octets| Ipv6Addr::from(octets).into()),
        _ => None,
    }
}
