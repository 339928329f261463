//! What a build may leave out of its node.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Folders,
    Network,
    Snapshots,
    /// With the disks that writable layers spill to.
    Volumes,
}

impl Feature {
    pub const ALL: [Self; 4] = [Self::Folders, Self::Network, Self::Snapshots, Self::Volumes];

    pub const fn is_built(self) -> bool {
        match self {
            Self::Folders => cfg!(feature = "folders"),
            Self::Network => cfg!(feature = "network"),
            Self::Snapshots => cfg!(feature = "snapshots"),
            Self::Volumes => cfg!(feature = "volumes"),
        }
    }

    /// Cargo's.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Folders => "folders",
            Self::Network => "network",
            Self::Snapshots => "snapshots",
            Self::Volumes => "volumes",
        }
    }
}
