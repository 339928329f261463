//! These tests play the node on the link to a real network process. Their servers are on the
//! loopback, or in a network namespace of the test's own.

mod datagrams;
mod distrust;
mod guest;
mod namespace;
mod packets;
mod process;
mod resolver;
mod rig;
mod streams;
mod taps;
