//! Volumes on the host.
