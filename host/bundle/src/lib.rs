//! What the OCI runtime and containerd's shim share: a bundle, and the compartment that it asks for.

#![forbid(unsafe_code)]

pub mod config;
pub mod hooks;
pub mod mount_points;
pub mod namespace;
pub mod node;
pub mod notation;
pub mod root;
pub mod rootfs;
pub mod seclusion;
