//! Epolls that watch epolls. Waking and polling recurse through them, so they form no loop and no
//! long chain.

use alloc::vec::Vec;

use bulkhead_base::{Errno, Mutex, Result};

use super::Epoll;

/// As on Linux, five epolls may form a chain.
const MOST_LINKS: usize = 4;

const OUTER: usize = 0;
const INNER: usize = 1;

/// The addresses of two epolls.
type Link = [usize; 2];

static LINKS: Mutex<Vec<Link>> = Mutex::new(Vec::new());

pub struct Nest(Link);

impl Nest {
    pub fn new(outer: &Epoll, inner: &Epoll) -> Result<Self> {
        let link = [outer, inner].map(|epoll| (&raw const *epoll).addr());
        let mut links = LINKS.lock();
        links.try_reserve(1)?;
        links.push(link);
        // A loop is a chain without an end.
        if reach(&links, link, OUTER) + 1 + reach(&links, link, INNER) > MOST_LINKS {
            links.pop();
            return Err(Errno::ELOOP);
        }
        Ok(Self(link))
    }
}

/// How many links, up to the limit, the longest chain has beyond one end of `start`.
fn reach(links: &[Link], start: Link, end: usize) -> usize {
    let beyond = |level: &Vec<usize>| {
        let onward = links.iter().filter(|link| level.binary_search(&link[1 - end]).is_ok());
        let mut next: Vec<_> = onward.map(|link| link[end]).collect();
        next.sort_unstable();
        Some(next).filter(|next| !next.is_empty())
    };
    core::iter::successors(Some([start[end]].into()), beyond).skip(1).take(MOST_LINKS).count()
}

impl Drop for Nest {
    fn drop(&mut self) {
        let mut links = LINKS.lock();
        if let Some(index) = links.iter().position(|link| *link == self.0) {
            links.swap_remove(index);
        }
    }
}
