//! The namespace's netfilter: others' rules, which diverted frames would pass by, and our own, which
//! catch what is dialled on its loopback. The numbers are from <linux/netfilter/nf_tables.h>.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::AsFd;
use std::{fs, io};

use rustix::net::sockopt::{ip_original_dst, ipv6_original_dst};

use super::netlink::{Attributes, Body, CREATE, CREATE_NEW, Netlink, UNANSWERED};
use super::{NamespaceError, Result, failed_to};

const TABLE: &str = "bulkhead";
const CHAIN: &str = "loopback";
/// In every namespace.
const LOOPBACK_INDEX: u32 = 1;
const REGISTER: [u8; 4] = libc::NFT_REG_1.to_be_bytes();

const NFTA_TABLE_NAME: u16 = 1;
const NFTA_TABLE_FLAGS: u16 = 2;
/// The table goes when the socket that made it does, even if the daemon dies.
const NFT_TABLE_F_OWNER: u32 = 2;
const NFTA_CHAIN_TABLE: u16 = 1;
const NFTA_CHAIN_NAME: u16 = 3;
const NFTA_CHAIN_HOOK: u16 = 4;
const NFTA_CHAIN_TYPE: u16 = 7;
const NFTA_HOOK_HOOKNUM: u16 = 1;
const NFTA_HOOK_PRIORITY: u16 = 2;
const NFTA_RULE_TABLE: u16 = 1;
const NFTA_RULE_CHAIN: u16 = 2;
const NFTA_RULE_EXPRESSIONS: u16 = 4;
const NFTA_LIST_ELEM: u16 = 1;
const NFTA_EXPR_NAME: u16 = 1;
const NFTA_EXPR_DATA: u16 = 2;
const NFTA_DATA_VALUE: u16 = 1;
const NFTA_META_DREG: u16 = 1;
const NFTA_META_KEY: u16 = 2;
const NFTA_CMP_SREG: u16 = 1;
const NFTA_CMP_OP: u16 = 2;
const NFTA_CMP_DATA: u16 = 3;
const NFTA_IMMEDIATE_DREG: u16 = 1;
const NFTA_IMMEDIATE_DATA: u16 = 2;
const NFTA_REDIR_REG_PROTO_MIN: u16 = 1;

/// The caller is in the namespace. A kernel that cannot list a kind of rule has none.
pub(super) fn check_absent() -> Result<()> {
    let list = |mut netlink: Netlink| netlink.list(kind(libc::NFT_MSG_GETRULE), header(0, 0));
    let rules = Netlink::netfilter().and_then(list).unwrap_or_default();
    let tables = rules.iter().filter_map(|rule| Attributes(rule.get(4..)?).text(NFTA_RULE_TABLE));
    let legacy = ["ip", "ip6"].into_iter().filter_map(|version| {
        let names = fs::read_to_string(format!("/proc/thread-self/net/{version}_tables_names"));
        names.ok()?.lines().next().map(str::to_owned)
    });
    tables.filter(|table| table != TABLE).chain(legacy).next().map_or(Ok(()), |table| {
        Err(NamespaceError::Unsupported(format!("it has a firewall of its own (table {table})")))
    })
}

/// While it lasts, TCP to any port of the namespace's loopback arrives at its listeners.
pub struct Trap {
    /// One for each version of IP that the loopback has. They do not block.
    pub listeners: Vec<TcpListener>,
    _owner: Netlink,
}

impl Trap {
    /// The caller is in the namespace.
    pub(super) fn new() -> Result<Self> {
        let v4 = listen(Ipv4Addr::LOCALHOST.into());
        let mut listeners = vec![v4.map_err(failed_to("listen on its loopback"))?];
        listeners.extend(listen(Ipv6Addr::LOCALHOST.into()));
        let what = "add an nftables redirect, which needs Linux 5.12 with nft_redir";
        Ok(Self { _owner: redirect_to(&listeners).map_err(failed_to(what))?, listeners })
    }
}

/// The port that the other end of a caught connection asked for.
pub fn dialled_port(stream: impl AsFd, peer: IpAddr) -> io::Result<u16> {
    Ok(if peer.is_ipv4() {
        ip_original_dst(stream)?.port()
    } else {
        ipv6_original_dst(stream)?.port()
    })
}

fn listen(address: IpAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((address, 0))?;
    listener.set_nonblocking(true).map(|()| listener)
}

fn redirect_to(listeners: &[TcpListener]) -> io::Result<Netlink> {
    let table = (header(libc::NFPROTO_INET, 0).with_text(NFTA_TABLE_NAME, TABLE))
        .with(NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER.to_be_bytes());
    let chain = (header(libc::NFPROTO_INET, 0).with_text(NFTA_CHAIN_TABLE, TABLE))
        .with_text(NFTA_CHAIN_NAME, CHAIN)
        .with_text(NFTA_CHAIN_TYPE, "nat")
        .nest(NFTA_CHAIN_HOOK, |hook| {
            hook.with(NFTA_HOOK_HOOKNUM, libc::NF_INET_LOCAL_OUT.to_be_bytes())
                .with(NFTA_HOOK_PRIORITY, libc::NF_IP_PRI_NAT_DST.to_be_bytes())
        });
    let bracket = |kind: i32| (kind as u16, UNANSWERED, header(0, libc::NFNL_SUBSYS_NFTABLES));
    let mut batch = vec![
        bracket(libc::NFNL_MSG_BATCH_BEGIN),
        (kind(libc::NFT_MSG_NEWTABLE), CREATE_NEW, table),
        (kind(libc::NFT_MSG_NEWCHAIN), CREATE_NEW, chain),
    ];
    for listener in listeners {
        let address = listener.local_addr()?;
        let version = if address.is_ipv4() { libc::NFPROTO_IPV4 } else { libc::NFPROTO_IPV6 };
        batch.push((kind(libc::NFT_MSG_NEWRULE), CREATE, rule(version, address.port())));
    }
    batch.push(bracket(libc::NFNL_MSG_BATCH_END));
    let mut netlink = Netlink::netfilter()?;
    netlink.exchange(&batch).map(|_| netlink)
}

/// `meta nfproto VERSION meta l4proto tcp oif lo redirect to :PORT`
fn rule(version: i32, port: u16) -> Body {
    let rule = header(libc::NFPROTO_INET, 0).with_text(NFTA_RULE_TABLE, TABLE);
    rule.with_text(NFTA_RULE_CHAIN, CHAIN).nest(NFTA_RULE_EXPRESSIONS, |steps| {
        let steps = require(steps, libc::NFT_META_NFPROTO, &[version as u8]);
        let steps = require(steps, libc::NFT_META_L4PROTO, &[libc::IPPROTO_TCP as u8]);
        let steps = require(steps, libc::NFT_META_OIF, &LOOPBACK_INDEX.to_ne_bytes());
        let steps = step(steps, "immediate", |load| {
            load.with(NFTA_IMMEDIATE_DREG, REGISTER)
                .nest(NFTA_IMMEDIATE_DATA, |data| data.with(NFTA_DATA_VALUE, port.to_be_bytes()))
        });
        step(steps, "redir", |redirect| redirect.with(NFTA_REDIR_REG_PROTO_MIN, REGISTER))
    })
}

fn require(steps: Body, key: i32, value: &[u8]) -> Body {
    let load = |it: Body| it.with(NFTA_META_DREG, REGISTER).with(NFTA_META_KEY, key.to_be_bytes());
    step(step(steps, "meta", load), "cmp", |comparison| {
        (comparison.with(NFTA_CMP_SREG, REGISTER).with(NFTA_CMP_OP, libc::NFT_CMP_EQ.to_be_bytes()))
            .nest(NFTA_CMP_DATA, |data| data.with(NFTA_DATA_VALUE, value))
    })
}

fn step(steps: Body, name: &str, fill: impl FnOnce(Body) -> Body) -> Body {
    steps.nest(NFTA_LIST_ELEM, |it| it.with_text(NFTA_EXPR_NAME, name).nest(NFTA_EXPR_DATA, fill))
}

fn kind(message: i32) -> u16 {
    (libc::NFNL_SUBSYS_NFTABLES << 8 | message) as u16
}

/// A `struct nfgenmsg`.
fn header(family: i32, subsystem: i32) -> Body {
    Body([[family as u8, 0], (subsystem as u16).to_be_bytes()].concat())
}
