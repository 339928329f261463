//! A tap beside the interface, and a filter on each that sends all that arrives out through the other.
//! See tc-u32(8) and tc-mirred(8).
//!
//! The tap goes when its last descriptor does, so its name is the lock on the namespace. The
//! interface's filter outlives a daemon that dies. It then drops everything, until the next replaces it.

use std::io;
use std::os::fd::OwnedFd;

use zerocopy::IntoBytes;

use super::netlink::{Body, CHANGE, CREATE_NEW, Netlink, number};
use super::{NamespaceError, Result, Shape, failed_to};
use crate::tap::{create_tap, interface_index};

pub const TAP: &str = "bulkhead0";
/// Tells our filter from others.
const PRIORITY: u32 = 0xb0cd;

// From <linux/pkt_sched.h>. The last is also right for a `clsact` that was there before.
const INGRESS_HANDLE: u32 = 0xffff_0000;
const INGRESS_PARENT: u32 = 0xffff_fff1;
const INGRESS_FILTERS: u32 = 0xffff_fff2;

// From <linux/pkt_cls.h>, <linux/tc_act/tc_mirred.h> and <linux/if_link.h>.
const TCA_U32_SEL: u16 = 5;
const TCA_U32_ACT: u16 = 7;
const TC_U32_TERMINAL: u8 = 1;
const TCA_ACT_KIND: u16 = 1;
const TCA_ACT_OPTIONS: u16 = 2;
const TC_ACT_STOLEN: u32 = 4;
const TCA_MIRRED_PARMS: u16 = 2;
const TCA_EGRESS_REDIR: u32 = 1;
const IFLA_INET6_ADDR_GEN_MODE: u16 = 8;
const IN6_ADDR_GEN_MODE_NONE: u8 = 1;

/// Dropping it gives the interface back, and blocks meanwhile.
pub struct Splice {
    netlink: Netlink,
    interface: u32,
    device: OwnedFd,
}

impl Splice {
    /// The caller is in the namespace.
    pub(super) fn new(mut netlink: Netlink, shape: &Shape) -> Result<Self> {
        let interface = shape.index;
        let device = create_tap(TAP).map_err(|error| match error.raw_os_error() {
            Some(libc::EBUSY) => NamespaceError::Busy,
            _ => NamespaceError::Failed("make a tap with /dev/net/tun", error),
        })?;
        let filters = netlink.list(libc::RTM_GETTFILTER, header(interface, 0, INGRESS_FILTERS, 0));
        let filters = filters.map_err(failed_to("list its tc filters"))?;
        if filters.iter().any(|entry| number(entry, 16).is_some_and(|it| it >> 16 != PRIORITY)) {
            let what = format!("its interface {} has a tc filter on ingress", shape.name);
            return Err(NamespaceError::Unsupported(what));
        }

        let mut splice = Self { netlink, interface, device };
        if !filters.is_empty() {
            splice.remove_filter().map_err(failed_to("remove an earlier node's tc filter"))?;
        }
        let tap = splice.raise_tap(shape.mtu).map_err(failed_to("set up a tap"))?;
        (splice.redirect(tap, interface).and_then(|()| splice.redirect(interface, tap)))
            .map_err(failed_to("add tc filters, which need sch_ingress, cls_u32 and act_mirred"))?;
        Ok(splice)
    }

    /// For [`Tap::device`](crate::Tap::device). Close it before this is dropped.
    pub fn device(&self) -> io::Result<OwnedFd> {
        self.device.try_clone()
    }

    /// Returns its index.
    fn raise_tap(&mut self, mtu: u32) -> io::Result<u32> {
        let tap = interface_index(TAP).ok_or(io::ErrorKind::NotFound)?;
        let link = |flags: u32| Body([0, tap, flags, flags].as_bytes().to_vec());
        // The namespace's own stack has nothing to say on it. A kernel without IPv6 refuses this.
        let silent = link(0).nest(libc::IFLA_AF_SPEC, |families| {
            families.nest(libc::AF_INET6 as u16, |settings| {
                settings.with(IFLA_INET6_ADDR_GEN_MODE, [IN6_ADDR_GEN_MODE_NONE])
            })
        });
        let _ = self.netlink.ask(libc::RTM_SETLINK, CHANGE, silent);
        let up = link(libc::IFF_UP as u32).with(libc::IFLA_MTU, mtu.to_ne_bytes());
        self.netlink.ask(libc::RTM_SETLINK, CHANGE, up).map(|()| tap)
    }

    fn redirect(&mut self, from: u32, to: u32) -> io::Result<()> {
        match self.netlink.ask(libc::RTM_NEWQDISC, CREATE_NEW, discipline(from)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => result?,
        }
        // A `struct tc_u32_sel` with one key, whose empty mask matches every frame.
        let mut selector = [0; 32];
        (selector[0], selector[2]) = (TC_U32_TERMINAL, 1);
        // A `struct tc_mirred`.
        let parameters = [0, 0, TC_ACT_STOLEN, 0, 0, TCA_EGRESS_REDIR, to];
        let action = |action: Body| {
            (action.with_text(TCA_ACT_KIND, "mirred"))
                .nest(TCA_ACT_OPTIONS, |it| it.with(TCA_MIRRED_PARMS, parameters.as_bytes()))
        };
        let request = filter(from).nest(libc::TCA_OPTIONS, |options| {
            options.with(TCA_U32_SEL, selector).nest(TCA_U32_ACT, |list| list.nest(1, action))
        });
        self.netlink.ask(libc::RTM_NEWTFILTER, CREATE_NEW, request)
    }

    fn remove_filter(&mut self) -> io::Result<()> {
        self.netlink.ask(libc::RTM_DELTFILTER, CHANGE, filter(self.interface))
    }
}

impl Drop for Splice {
    /// The interface may be gone already. A `clsact` is another's, and stays, since its kind differs.
    fn drop(&mut self) {
        let _ = self.remove_filter();
        let _ = self.netlink.ask(libc::RTM_DELQDISC, CHANGE, discipline(self.interface));
    }
}

/// A `struct tcmsg`.
fn header(link: u32, handle: u32, parent: u32, info: u32) -> Body {
    Body([0, link, handle, parent, info].as_bytes().to_vec())
}

fn discipline(link: u32) -> Body {
    header(link, INGRESS_HANDLE, INGRESS_PARENT, 0).with_text(libc::TCA_KIND, "ingress")
}

fn filter(link: u32) -> Body {
    let info = PRIORITY << 16 | u32::from((libc::ETH_P_ALL as u16).to_be());
    header(link, 0, INGRESS_FILTERS, info).with_text(libc::TCA_KIND, "u32")
}
