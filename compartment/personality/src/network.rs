//! The network that the compartment was granted, if any.

use alloc::format;
use alloc::string::String;
use core::net::{Ipv4Addr, Ipv6Addr};

use bulkhead_abi::launch::NoticeKind;
use bulkhead_abi::network::{Interface, SERVICE_V4};
use bulkhead_inet::{NO_NETWORK_HOOK, PORT, Port};
use bulkhead_socket::INTERFACE;
use bulkhead_task::Grants;
use bulkhead_vfs::NetworkFiles;

use crate::host::FIRST_SESSION;

/// Nothing is mapped or started before a program or a packet needs it.
pub fn attach(grants: Grants, interface: Interface) -> Option<NetworkFiles> {
    let (v4, v6) = (Ipv4Addr::from(interface.v4), Ipv6Addr::from(interface.v6));
    if v4.is_unspecified() {
        NO_NETWORK_HOOK.set(|| _ = FIRST_SESSION.notify(NoticeKind::NoNetwork, Default::default()));
        return None;
    }
    PORT.set(Port { packets: grants.find("packets")?, doorbell: grants.find("switch")? });
    INTERFACE.set(interface);
    let addresses =
        [format!("{v4}"), if v6.is_unspecified() { String::new() } else { format!("{v6}") }];
    Some(NetworkFiles { addresses, resolver: format!("nameserver {SERVICE_V4}\n") })
}
