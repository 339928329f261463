//! Reporting on long work.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reading a folder or an archive.
    Reading,
    /// Fetching an image's layers from a registry.
    Downloading { layers: usize },
    /// Reading one of an image's layers, counted from 1.
    Layer { number: usize, count: usize },
    /// Writing the flattened image to the store.
    Writing,
    /// Copying the image into the window.
    Placing,
    /// Writing an image to an archive.
    Saving,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reading => f.write_str("Reading"),
            Self::Downloading { layers: 1 } => f.write_str("Downloading 1 layer"),
            Self::Downloading { layers } => write!(f, "Downloading {layers} layers"),
            Self::Layer { number, count } => write!(f, "Layer {number}/{count}"),
            Self::Writing => f.write_str("Writing"),
            Self::Placing => f.write_str("Placing"),
            Self::Saving => f.write_str("Saving"),
        }
    }
}

/// Pass `&mut ()` to report nothing.
pub trait Progress {
    /// Ends the stage before, if there was one. `total` is in bytes, where it is known.
    fn begin(&mut self, stage: Stage, total: Option<u64>);

    /// `bytes` more are done. This is called often.
    fn advance(&mut self, bytes: u64);
}

impl Progress for () {
    fn begin(&mut self, _: Stage, _: Option<u64>) {}

    fn advance(&mut self, _: u64) {}
}
