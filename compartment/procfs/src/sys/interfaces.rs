//! `/sys/class/net`.

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::links::{self, LOOPBACK, Link};
use bulkhead_vfs::{Caller, Entry, FileType, Synthetic};

use crate::directory::Item::{Constant, File, Folder, Number};
use crate::directory::{About, Items, Listing};
use crate::text::Text;

const ITEMS: Items<Link> = &[
    ("addr_len", Number(|link| link.hardware_address.len() as u64)),
    ("address", File(|link, _| hardware_address(link))),
    ("carrier", Constant(1)),
    ("flags", File(|link, _| Text::of(format_args!("{:#x}\n", link.flags)))),
    ("ifindex", Number(|link| link.index.into())),
    ("iflink", Number(|link| link.index.into())),
    ("mtu", Number(|link| link.mtu.into())),
    (
        "operstate",
        File(|link, _| Text::line(if link.index == LOOPBACK.index { &"unknown" } else { &"up" })),
    ),
    ("statistics", Folder(STATISTICS)),
    ("type", Number(|link| link.hardware_type.into())),
];

const STATISTICS: Items<Link> = &[
    ("rx_bytes", Number(|link| link.traffic.received.bytes())),
    ("rx_packets", Number(|link| link.traffic.received.packets())),
    ("tx_bytes", Number(|link| link.traffic.sent.bytes())),
    ("tx_packets", Number(|link| link.traffic.sent.packets())),
];

fn hardware_address(link: &Link) -> Result<Vec<u8>> {
    let [a, b, c, d, e, f] = link.hardware_address;
    Text::of(format_args!("{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}\n"))
}

pub struct Interfaces;

impl Synthetic for Interfaces {
    fn lookup(&self, _: &Caller, name: &[u8]) -> Result<Entry> {
        Ok(Entry::Directory(Arc::new(About(ITEMS, links::named(name).ok_or(Errno::ENOENT)?))))
    }

    fn list(&self, _: &Caller) -> Listing {
        links::all().map(|link| (link.name.into(), FileType::Directory)).collect()
    }
}
