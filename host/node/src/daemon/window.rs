//! The node's hold on the image window.

use std::fs::File;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_abi::control::Extent;
use bulkhead_images::{Attachment, Reuse, Store, WindowError};
use tokio::time::{Instant, sleep};

use crate::home::Home;
use crate::settings::Accel;
use crate::state::{Id, Spec};

/// The daemon before this one may still be saying its farewells, or finishing a copy.
pub const HANDOVER_PATIENCE: Duration = Duration::from_secs(20);
pub const HANDOVER_PAUSE: Duration = Duration::from_millis(2);

/// Where an image lies in the window.
pub struct Place {
    pub offset: u64,
    pub size: u64,
    /// The image stays there until this is dropped.
    pub _lease: Box<dyn Send>,
}

impl Place {
    pub fn extent(&self) -> Extent {
        Extent { offset: self.offset, size: self.size }
    }
}

/// What a compartment maps, and so its clones too.
#[derive(Clone)]
pub struct Images {
    pub root: Rc<Place>,
    /// A function's.
    pub code: Option<Rc<Place>>,
}

/// What is to be placed.
#[derive(Clone)]
pub enum Stored {
    /// By its ID.
    Image(String),
    /// An overlay's lower layers, by their image's ID.
    Layers(String),
    /// By its function's revision.
    Code(Id),
}

impl Stored {
    pub fn root_of(spec: &Spec) -> Self {
        let id = spec.image.clone();
        if spec.overlay.is_some() { Self::Layers(id) } else { Self::Image(id) }
    }
}

pub enum PlaceError {
    NeedsRestart,
    Other(String),
}

type Placer = dyn Fn(&Stored) -> Result<Place, PlaceError> + Send + Sync;

pub struct Window(Arc<Placer>);

impl Window {
    pub fn new(
        placer: impl Fn(&Stored) -> Result<Place, PlaceError> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(placer))
    }

    /// For a node that did not start.
    pub fn absent() -> Self {
        Self::new(|_| Err(PlaceError::Other("the node has no image window".to_owned())))
    }

    /// This takes file locks and may copy gigabytes, so it runs on a thread of its own.
    pub async fn place(&self, image: Stored) -> Result<Place, PlaceError> {
        let placer = self.0.clone();
        let placed = tokio::task::spawn_blocking(move || placer(&image)).await;
        placed.unwrap_or_else(|error| Err(PlaceError::Other(error.to_string())))
    }
}

/// Returns the window, the file for QEMU to map, and its size.
pub async fn open(home: &Home, accel: Accel) -> Result<(Window, File, u64)> {
    let store = Store::open(home.path())?;
    let attachment = attach(home, accel).await?;
    let (path, size) = (attachment.path(), attachment.size());
    let file = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let (home, swept) = (home.clone(), home.clone());
    // If this fails, the next conversion tries again.
    tokio::task::spawn_blocking(move || sweep_roots(&swept).is_ok());
    let window = Window::new(move |image| {
        let image = match image {
            Stored::Image(id) => store.resolve(id),
            Stored::Layers(id) => {
                Store::open_roots(home.path()).and_then(|store| store.resolve(id))
            }
            Stored::Code(revision) => {
                Store::open_code(home.path()).and_then(|store| store.code(revision.as_str()))
            }
        };
        let image = image.map_err(|error| PlaceError::Other(error.to_string()))?;
        let lease = attachment.lease(&image, &mut ()).map_err(|error| match error {
            WindowError::NeedsNodeRestart | WindowError::Unusable => PlaceError::NeedsRestart,
            error => PlaceError::Other(error.to_string()),
        })?;
        let placement = lease.placement();
        Ok(Place { offset: placement.offset, size: placement.size, _lease: Box::new(lease) })
    });
    Ok((window, file, size))
}

/// Frees the space of converted layers that their store has removed.
fn sweep_roots(home: &Home) -> Result<()> {
    if Store::has_roots(home.path()) {
        Store::open_roots(home.path())?.sweep_roots()?;
        bulkhead_images::Window::open(home.path())?.reclaim()?;
    }
    Ok(())
}

async fn attach(home: &Home, accel: Accel) -> Result<Attachment, WindowError> {
    let reuse = match accel {
        Accel::Kvm => Reuse::WhenUnleased,
        Accel::Tcg => Reuse::AfterNodeStops,
    };
    let deadline = Instant::now() + HANDOVER_PATIENCE;
    loop {
        match bulkhead_images::Window::open(home.path()).and_then(|window| window.attach(reuse)) {
            Err(WindowError::AlreadyAttached | WindowError::Unusable)
                if Instant::now() < deadline =>
            {
                sleep(HANDOVER_PAUSE).await;
            }
            result => return result,
        }
    }
}
