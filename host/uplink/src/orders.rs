//! What the daemon tells the network process.
//!
//! An order is its length in four bytes, which may carry one descriptor, and then its postcard
//! form. The process answers with one byte once the order is in effect.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use bulkhead_abi::network::{PortSpec, Rule};
use serde::{Deserialize, Serialize};

use crate::{HostNames, Protocol, Published};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subnet {
    pub address: IpAddr,
    /// Of 32 bits for IPv4, and of 128 for IPv6.
    pub prefix: u8,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// As in [`PortSpec::network`]. Add `nat`, number zero, like any other.
    pub number: u32,
    /// NAT leads to no address in these. On a tap they are what is on the link.
    pub subnets: Vec<Subnet>,
    #[serde(skip)]
    pub tap: Option<Tap>,
}

#[derive(Debug)]
pub struct Tap {
    /// From [`open_tap`](crate::open_tap).
    pub device: OwnedFd,
    /// Without one, only the subnet can be reached.
    pub gateway_v4: Option<Ipv4Addr>,
    pub gateway_v6: Option<Ipv6Addr>,
    pub mtu: u32,
}

/// A compartment with a network. It is known by its IPv4 address.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Member {
    /// `rule_count` is not looked at.
    #[serde(with = "plain")]
    pub spec: PortSpec,
    #[serde(with = "plain::list")]
    pub rules: Vec<Rule>,
    /// What its neighbours may call it. The first is the answer to a reverse lookup.
    pub names: Vec<String>,
    /// All that it may look up, if it is confined.
    pub allowed_names: Vec<AllowedName>,
    /// If there are any, they are asked instead of [`HostNames::servers`].
    pub name_servers: Vec<SocketAddr>,
    #[serde(skip)]
    pub published: Vec<Published>,
}

/// Becomes a [`Rule`] for each address that the name resolves to.
///
/// No answer opens a restricted place: `host.bulkhead.internal` needs rules for its addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowedName {
    /// A whole name, `*.example.com` for every name below `example.com`, or `*` for any.
    pub name: String,
    pub protocol: u8,
    pub first_port: u16,
    pub last_port: u16,
}

/// The daemon sends borrowed networks and members, and the process receives owned ones.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order<N = Network, M = Member, H = HostNames> {
    /// All members are known, so the link may be read.
    Begin,
    HostNames(H),
    AddNetwork(N),
    /// With the device.
    AttachTap {
        network: u32,
        gateway_v4: Option<Ipv4Addr>,
        gateway_v6: Option<Ipv6Addr>,
        mtu: u32,
    },
    RemoveNetwork(u32),
    AddMember(M),
    /// With the socket.
    Publish {
        member: Ipv4Addr,
        protocol: Protocol,
        port: u16,
    },
    RemoveMember(Ipv4Addr),
}

/// The node's structures cross as their bytes.
mod plain {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use zerocopy::{FromBytes, Immutable, IntoBytes};

    pub fn serialize<T, S>(value: &T, serializer: S) -> Result<S::Ok, S::Error>
    where
        T: IntoBytes + Immutable + ?Sized,
        S: Serializer,
    {
        serializer.serialize_bytes(value.as_bytes())
    }

    pub fn deserialize<'a, T: FromBytes, D: Deserializer<'a>>(from: D) -> Result<T, D::Error> {
        T::read_from_bytes(<&[u8]>::deserialize(from)?).map_err(|_| D::Error::custom("wrong size"))
    }

    pub mod list {
        use super::*;

        pub fn serialize<T, S>(values: &[T], serializer: S) -> Result<S::Ok, S::Error>
        where
            T: IntoBytes + Immutable,
            S: Serializer,
        {
            super::serialize(values, serializer)
        }

        pub fn deserialize<'a, T, D>(from: D) -> Result<Vec<T>, D::Error>
        where
            T: FromBytes,
            D: Deserializer<'a>,
        {
            let items = <&[u8]>::deserialize(from)?.chunks(size_of::<T>());
            items
                .map(|bytes| T::read_from_bytes(bytes).map_err(|_| D::Error::custom("wrong size")))
                .collect()
        }
    }
}
