//! Published ports: as `-p` asks for them, and as they were bound.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_uplink::Published;
use serde::{Deserialize, Serialize};

use super::{Ports, Protocol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    pub host_address: IpAddr,
    /// The first of these that is free, or else any that is.
    pub host_ports: Option<Ports>,
    pub port: u16,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binding {
    pub protocol: Protocol,
    pub port: u16,
    pub host: SocketAddr,
}

impl Publication {
    /// `[[IP:][HOST[-HOST]]:]PORT[-PORT][/tcp|/udp]`. There is one for each `PORT`.
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        let (text, protocol) = Protocol::split_off(text)?;
        let mut fields = text.rsplitn(3, ':');
        let ports = Ports::parse(fields.next().unwrap_or_default())?;
        let host_ports = fields.next().filter(|text| !matches!(*text, "" | "0"));
        let host_ports = host_ports.map(Ports::parse).transpose()?;
        let host_address = match fields.next().unwrap_or_default() {
            "" => Ipv4Addr::LOCALHOST.into(),
            text => {
                let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
                (bare.unwrap_or(text).parse().ok()).with_context(|| {
                    format!("{text:?} is no IP address; expected [IP:]HOST_PORT:PORT")
                })?
            }
        };
        let is_range = ports.first != ports.last;
        if let Some(host_ports) = host_ports.filter(|_| is_range) {
            ensure!(
                host_ports.each().len() == ports.each().len(),
                "the ranges {host_ports} and {ports} differ in length"
            );
        }
        let publication = |port| Self {
            host_address,
            host_ports: host_ports.map(|all| match is_range {
                true => Ports::one(all.first + (port - ports.first)),
                false => all,
            }),
            port,
            protocol: protocol.unwrap_or(Protocol::Tcp),
        };
        Ok(ports.each().map(publication).collect())
    }

    /// How many host ports would do.
    pub(crate) fn choices(&self) -> usize {
        self.host_ports.map_or(usize::MAX, |ports| ports.each().len())
    }

    pub(crate) fn bind(&self) -> Result<(Published, Binding)> {
        let Self { host_address, host_ports, port, protocol } = *self;
        let kind = match protocol {
            Protocol::Tcp => bulkhead_uplink::Protocol::Tcp,
            Protocol::Udp => bulkhead_uplink::Protocol::Udp,
        };
        let candidates = host_ports.unwrap_or(Ports::one(0));
        let mut attempts =
            candidates.each().map(|each| Published::bind(kind, (host_address, each).into(), port));
        let why = match attempts
            .find(|attempt| !attempt.as_ref().is_err_and(|why| why.kind() == ErrorKind::AddrInUse))
        {
            Some(Ok(socket)) => {
                let host = socket.host_address()?;
                return Ok((socket, Binding { protocol, port, host }));
            }
            None => "address already in use".to_owned(),
            Some(Err(error)) => match error.kind() {
                ErrorKind::AddrNotAvailable => "the host has no such address".to_owned(),
                ErrorKind::PermissionDenied => "this user may not; choose 1024 or above".to_owned(),
                _ => error.to_string(),
            },
        };
        bail!("cannot publish on port {candidates}/{protocol} of {host_address}: {why}")
    }
}
