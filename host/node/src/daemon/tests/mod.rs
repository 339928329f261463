//! The daemon against a mock node, which speaks the channel's protocol over a socket pair.

mod distrust;
mod fuzz;
mod kept;
mod life_cycle;
mod rig;
mod storage;
mod streams;
