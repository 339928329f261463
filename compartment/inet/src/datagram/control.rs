//! The control messages of IP. See ip(7) and RFC 3542.

use alloc::vec::Vec;
use core::net::Ipv4Addr;

use bulkhead_base::{Errno, Result};
use bulkhead_packet::{Endpoint, Ip};
use bulkhead_socket::Control;
use linux_raw_sys::net::*;

use super::mailbox::{Mailbox, Message};
use crate::address::{self, ANY_V4, ANY_V6, is_any};
use crate::icmp::Failure;
use crate::ip_options::{Marks, integer};
use crate::wires::is_ours;

// From <linux/errqueue.h>.
const ORIGIN_LOCAL: u8 = 1;
const ORIGIN_ICMP: u8 = 2;
const ORIGIN_ICMP6: u8 = 3;

/// Adds what the socket has asked to be told about each message.
#[inline]
pub fn describe(message: &Message, mailbox: &Mailbox, controls: &mut Vec<Control>) {
    let (family, options) = (mailbox.socket.family(), &mailbox.options);
    let mut add =
        |level, kind, parts: &[&[u8]]| controls.push(Control { level, kind, data: parts.concat() });
    let (index, to) = (message.way.index().to_ne_bytes(), message.to.octets());
    let [hop_limit, class] =
        [message.marks.hop_limit, message.marks.class].map(|mark| u32::from(mark).to_ne_bytes());
    let (is_v4, wanted) = (message.to.is_v4(), options.towards(message.to));
    if family == AF_INET6 && options.towards(ANY_V6).reports_destination {
        add(SOL_IPV6, IPV6_PKTINFO, &[&to, &index]);
    }
    if is_v4 && wanted.reports_destination {
        add(SOL_IP, IP_PKTINFO, &[&index, &to[12..], &to[12..]]);
    }
    match is_v4 {
        _ if !wanted.reports_hop_limit => {}
        true => add(SOL_IP, IP_TTL, &[&hop_limit]),
        false => add(SOL_IPV6, IPV6_HOPLIMIT, &[&hop_limit]),
    }
    match is_v4 {
        _ if !wanted.reports_class => {}
        true => add(SOL_IP, IP_TOS, &[&class[..1]]),
        false => add(SOL_IPV6, IPV6_TCLASS, &[&class]),
    }
    let name = |family| address::format(family, Endpoint { ip: message.to, ..mailbox.local });
    match is_v4 {
        _ if !wanted.reports_destination_name => {}
        true => add(SOL_IP, IP_ORIGDSTADDR, &[name(AF_INET).bytes()]),
        false => add(SOL_IPV6, IPV6_ORIGDSTADDR, &[name(AF_INET6).bytes()]),
    }
}

/// A `sock_extended_err`, and the messenger's address.
pub fn describe_failure(failure: Failure, family: u32) -> Control {
    let (ip, [kind, code]) = failure.messenger.unwrap_or((ANY_V4, [0; 2]));
    let origin = match failure.messenger {
        None => ORIGIN_LOCAL,
        Some(_) if ip.is_v4() => ORIGIN_ICMP,
        Some(_) => ORIGIN_ICMP6,
    };
    let messenger = address::format(family, Endpoint { ip, port: 0 });
    let errno = failure.errno.number().to_ne_bytes();
    let data = [&errno[..], &[origin, kind, code, 0], &[0; 8], messenger.bytes()].concat();
    let (level, kind) =
        if family == AF_INET { (SOL_IP, IP_RECVERR) } else { (SOL_IPV6, IPV6_RECVERR) };
    Control { level, kind, data }
}

/// Changes one message's source address and marks.
#[cold]
pub fn obey(controls: &[Control], from: &mut Ip, marks: &mut Marks) -> Result<()> {
    for Control { level, kind, data } in controls {
        let mark = || u8::try_from(integer(data)?).map_err(|_| Errno::EINVAL);
        let mut source = None;
        match (*level, *kind, &data[..]) {
            (SOL_IP, IP_PKTINFO, &[_, _, _, _, a, b, c, d, _, _, _, _]) => {
                source = Some(Ip::v4(Ipv4Addr::new(a, b, c, d)))
            }
            (SOL_IPV6, IPV6_PKTINFO, _) if data.len() >= 20 => {
                source = data.first_chunk().map(|&octets| Ip::from(octets))
            }
            (SOL_IP, IP_TOS, &[class]) => marks.class = class,
            (SOL_IPV6, IPV6_TCLASS | IPV6_HOPLIMIT, _) if integer(data) == Ok(-1) => {}
            (SOL_IP, IP_TOS, _) | (SOL_IPV6, IPV6_TCLASS, _) => marks.class = mark()?,
            (SOL_IP, IP_TTL, _) | (SOL_IPV6, IPV6_HOPLIMIT, _) => marks.hop_limit = mark()?,
            (SOL_IP | SOL_IPV6 | SOL_UDP, ..) => return Err(Errno::EINVAL),
            // As on Linux, other levels are none of this protocol's business.
            _ => {}
        }
        match source.filter(|&ip| !is_any(ip)) {
            Some(ip) if !is_ours(ip) => return Err(Errno::EINVAL),
            Some(ip) => *from = ip,
            None => {}
        }
    }
    Ok(())
}
