//! A network namespace that someone else has set up.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::Path;
use std::{io, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// The loopback, and what Linux puts in every namespace once a tunnel's module is loaded.
const ALWAYS_THERE: &str = "lo tunl0 sit0 ip6tnl0 gre0 gretap0 erspan0 ip6gre0 ip_vti0 ip6_vti0";

pub struct Namespace(File);

impl Namespace {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    pub fn is_connected(&self) -> io::Result<bool> {
        let list = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))?;
            fs::read_to_string("/proc/thread-self/net/dev")
        };
        let table = thread::scope(|scope| scope.spawn(list).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let mut names = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
        Ok(names.any(|name| ALWAYS_THERE.split(' ').all(|known| known != name)))
    }
}
