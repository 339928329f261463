//! The lists of sockets. See proc_net(5).

use alloc::vec::Vec;
use core::fmt;
use core::net::{IpAddr, SocketAddr};

use bulkhead_base::Result;
use bulkhead_inet::Summary;
use bulkhead_socket::Status;
use linux_raw_sys::net::{AF_INET, AF_INET6, IPPROTO_UDP, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM};

use crate::text::Text;

/// Linux hides its own pointers from a container in this way.
const POINTER: &str = "0000000000000000";

// From <linux/net.h>.
const ACCEPTS_CONNECTIONS: u32 = 1 << 16;
const SS_UNCONNECTED: u32 = 1;
const SS_CONNECTING: u32 = 2;
const SS_CONNECTED: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Tcp,
    Udp,
    Ping,
    Raw,
}

impl Table {
    fn each(self, family: u32, visit: &mut dyn FnMut(Summary) -> Result<()>) -> Result<()> {
        let kind = match self {
            Table::Tcp => SOCK_STREAM,
            Table::Udp | Table::Ping => SOCK_DGRAM,
            Table::Raw => SOCK_RAW,
        };
        bulkhead_inet::list(kind, &mut |socket| {
            let is_udp = socket.identity.protocol == IPPROTO_UDP as u32;
            let belongs = socket.identity.family == family && is_udp == (self == Table::Udp);
            if belongs { visit(socket) } else { Ok(()) }
        })
    }
}

fn count(table: Table, family: u32, counts: fn(&Summary) -> bool) -> Result<usize> {
    let mut total = 0;
    table.each(family, &mut |socket| {
        total += usize::from(counts(&socket));
        Ok(())
    })?;
    Ok(total)
}

fn count_tcp(counts: fn(&Summary) -> bool) -> Result<usize> {
    Ok(count(Table::Tcp, AF_INET, counts)? + count(Table::Tcp, AF_INET6, counts)?)
}

/// `sockstat` and `sockstat6`.
pub fn totals(family: u32) -> Result<Vec<u8>> {
    let listed = |table| count(table, family, |_| true);
    let (tcp, udp, raw) = (listed(Table::Tcp)?, listed(Table::Udp)?, listed(Table::Raw)?);
    if family == AF_INET6 {
        return Text::of(format_args!("TCP6: inuse {tcp}\nUDP6: inuse {udp}\nRAW6: inuse {raw}\n"));
    }
    let (orphans, all) = (count_tcp(|it| it.inode == 0)?, count_tcp(|_| true)?);
    Text::of(format_args!(
        "sockets: used {}\nTCP: inuse {tcp} orphan {orphans} tw 0 alloc {all} mem 0\n\
        UDP: inuse {udp} mem 0\nRAW: inuse {raw}\n",
        bulkhead_socket::open_count()
    ))
}

// GAP: the protocols count nothing, so `snmp` leaves their counters out.
pub fn protocols() -> Result<Vec<u8>> {
    let open = count_tcp(|it| matches!(it.status, Status::Established | Status::CloseWait))?;
    Text::of(format_args!("Tcp: MaxConn CurrEstab\nTcp: -1 {open}\n"))
}

/// Each word of the address is shown as the CPU would load it.
struct End(SocketAddr);

impl fmt::Display for End {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let octets: &[u8] = match self.0.ip() {
            IpAddr::V4(address) => &address.octets(),
            IpAddr::V6(address) => &address.octets(),
        };
        for &word in octets.as_chunks().0 {
            write!(out, "{:08X}", u32::from_ne_bytes(word))?;
        }
        write!(out, ":{:04X}", self.0.port())
    }
}

// GAP: timers, retransmissions and drops read zero.
pub fn inet(table: Table, family: u32) -> Result<Vec<u8>> {
    let (mut text, mut slot) = (Text::default(), 0);
    let ends = match family {
        AF_INET => "local_address rem_address  ",
        _ => "local_address                         remote_address                       ",
    };
    let more = if table == Table::Tcp { "" } else { " ref pointer drops" };
    write!(text, "  sl  {ends} st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode")?;
    writeln!(text, "{more}")?;
    table.each(family, &mut |Summary {
                                  identity,
                                  status,
                                  mut local,
                                  remote,
                                  queued,
                                  inode,
                                  user,
                              }| {
        if table == Table::Raw {
            local.set_port(identity.protocol as u16);
        }
        let (unread, unsent) = (queued[0], if status == Status::Listen { 0 } else { queued[1] });
        write!(text, "{slot:4}: {} {} {:02X} ", End(local), End(remote), status as u8)?;
        write!(text, "{unsent:08X}:{unread:08X} 00:00000000 00000000 {user:5}        0 {inode} ")?;
        slot += 1;
        writeln!(text, "1 {POINTER} {}", if table == Table::Tcp { "0 0 0 0 0" } else { "0" })
    })?;
    Ok(text.0)
}

pub fn unix() -> Result<Vec<u8>> {
    let mut text = Text::default();
    text.push(b"Num       RefCount Protocol Flags    Type St Inode Path\n")?;
    bulkhead_unix::list(&mut |bulkhead_unix::Summary { kind, status, name, inode, .. }| {
        let (flags, state) = match status {
            Status::Listen => (ACCEPTS_CONNECTIONS, SS_UNCONNECTED),
            Status::Established if inode == 0 => (0, SS_CONNECTING),
            Status::Established => (0, SS_CONNECTED),
            _ => (0, SS_UNCONNECTED),
        };
        write!(text, "{POINTER}: 00000002 00000000 {flags:08X} {kind:04X} {state:02X} {inode:5}")?;
        if let Some(name) = name {
            let written = name.written();
            let shown = &written[..written.len() - usize::from(name.file().is_some())];
            text.push(b" ")?;
            shown.iter().try_for_each(|&byte| text.push(&[if byte == 0 { b'@' } else { byte }]))?;
        }
        text.push(b"\n")
    })?;
    Ok(text.0)
}
