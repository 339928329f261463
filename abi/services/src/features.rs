//! What this build of the node has. The compiler drops the code behind a `false`.

pub const NETWORK: bool = cfg!(feature = "network");
/// With the disks that writable layers spill to.
pub const VOLUMES: bool = cfg!(feature = "volumes");
pub const FOLDERS: bool = cfg!(feature = "folders");
pub const SNAPSHOTS: bool = cfg!(feature = "snapshots");
