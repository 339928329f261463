//! The network that the compartment was granted, if any.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::net::{IpAddr, Ipv6Addr};

use bulkhead_abi::features;
use bulkhead_abi::launch::NoticeKind;
use bulkhead_abi::network::Interface;
use bulkhead_base::{Credentials, Errno, Result};
use bulkhead_inet::{NO_NETWORK_HOOK, PORT, Port};
use bulkhead_process::founder;
use bulkhead_socket::INTERFACE;
use bulkhead_task::Grants;
use bulkhead_vfs::{DirFd, Mode, NetworkFiles, OpenFlags, Sink, Source, TransferFlags, View};

use crate::host::FIRST_SESSION;

/// A longer one is left as it is, since the event thread has no time for it.
const LONGEST_HOSTS: u64 = 64 << 10;

/// Nothing is mapped or started before a program or a packet needs it.
pub fn attach(grants: Grants, interface: Interface) {
    if !features::NETWORK || interface.v4 == [0; 4] && interface.v6 == [0; 16] {
        NO_NETWORK_HOOK.set(|| _ = FIRST_SESSION.notify(NoticeKind::NoNetwork, &[]));
    } else if let Some((packets, doorbell)) = grants.find("packets").zip(grants.find("switch")) {
        PORT.set(Port { packets, doorbell });
        INTERFACE.set(interface);
    }
}

pub fn files() -> Option<NetworkFiles> {
    let interface = INTERFACE.get().filter(|_| features::NETWORK)?;
    let servers = interface.name_servers.into_iter().filter(|&server| server != [0; 16]);
    let line = |server| format!("nameserver {}\n", Ipv6Addr::from(server).to_canonical());
    Some(NetworkFiles { addresses: addresses(interface), resolver: servers.map(line).collect() })
}

fn addresses(interface: &Interface) -> [String; 2] {
    let text = |ip: IpAddr| if ip.is_unspecified() { String::new() } else { format!("{ip}") };
    [text(interface.v4.into()), text(interface.v6.into())]
}

/// In a clone: makes the lines of `/etc/hosts` that gave its template's addresses give its own.
pub fn amend_hosts(root: &View, old: &Interface, new: &Interface) -> Result<()> {
    let open = |view| {
        let caller = founder(view, Credentials::new(0, 0, Vec::new()));
        let flags = OpenFlags::RDWR | OpenFlags::NONBLOCK;
        caller.open(DirFd::CWD, b"/etc/hosts", flags, Mode(0)).map(|file| (caller, file))
    };
    let (caller, file) = open(root.copy()).or_else(|_| open(root.bare()))?;
    let size = file.status().size;
    if size > LONGEST_HOSTS {
        return Err(Errno::EFBIG);
    }
    let mut text = vec![0; size as usize];
    let count = file.read(&caller, &mut Sink::own(&mut text), Some(0), TransferFlags::empty())?;
    let moves: Vec<_> = addresses(old).into_iter().zip(addresses(new)).collect();
    let mut amended = Vec::new();
    for line in text[..count].split_inclusive(|&byte| byte == b'\n') {
        let (address, rest) =
            line.split_at(line.iter().take_while(|byte| byte.is_ascii_graphic()).count());
        let moved = moves.iter().find(|(old, _)| !old.is_empty() && old.as_bytes() == address);
        amended.extend(moved.map_or(address, |(_, new)| new.as_bytes()));
        amended.extend(rest);
    }
    file.write(&caller, &mut Source::own(&amended), Some(0), TransferFlags::empty())?;
    file.truncate(&caller, amended.len() as u64)
}
