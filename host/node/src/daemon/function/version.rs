//! One revision of a function, and what this node has made of it so far.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use bulkhead_images::Store;
use tokio::sync::OnceCell;
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::{Instant, sleep};

use super::failure::Failure;
use super::instance::{Heard, Instance};
use super::transcript::Transcript;
use crate::daemon::admission::Refusal;
use crate::daemon::link::Origin;
use crate::daemon::service::Service;
use crate::daemon::template::{PATIENCE, Sitting, Template};
use crate::daemon::window::{Images, Stored};
use crate::home::Home;
use crate::state::Spec;
use crate::state::function::{DenialKind, Function, Mode};

/// A runtime may take this long to initialise, or else the function's timeout.
const INIT_TIME: Duration = Duration::from_secs(30);
/// An instance that is kept for reuse ends after one to two times this without a call.
const IDLE_TIME: Duration = Duration::from_secs(300);

pub struct Version {
    pub function: Function,
    prepared: OnceCell<Prepared>,
    template: OnceCell<Rc<Template>>,
    /// Each with when it was last used, the latest last.
    idle: RefCell<Vec<(Instant, Instance)>>,
    has_sweeper: std::cell::Cell<bool>,
}

pub struct Prepared {
    pub spec: Spec,
    images: Images,
}

impl Version {
    pub fn new(function: Function) -> Rc<Self> {
        let (prepared, template, idle, has_sweeper) = Default::default();
        Rc::new(Self { function, prepared, template, idle, has_sweeper })
    }

    pub fn init_time(&self) -> Duration {
        INIT_TIME.max(self.function.timeout)
    }

    /// Works out what is to be run, and puts the images where the node can see them.
    pub async fn prepare(&self, service: &Service) -> Result<&Prepared, Refusal> {
        let prepare = async || {
            let (home, function) = (service.functions.home.clone(), self.function.clone());
            let spec = spawn_blocking(move || spec(&home, &function)).await;
            let spec = spec.map_err(anyhow::Error::from).flatten();
            let checked = spec.and_then(|spec| service.check_spec(&spec).map(|()| spec));
            let spec =
                checked.map_err(|error| Refusal::Denied(DenialKind::Invalid.because(error)))?;
            let root = service.place(Stored::Image(spec.image.clone())).await?;
            let code = match self.function.code {
                Some(_) => Some(service.place(Stored::Code(self.function.revision.clone())).await?),
                None => None,
            };
            Ok(Prepared { spec, images: Images { root, code } })
        };
        self.prepared.get_or_try_init(prepare).await
    }

    /// What a call's instance starts from. The error may be a [`Failure`].
    pub async fn origin(
        &self,
        service: &Rc<Service>,
        prepared: &Prepared,
        transcript: &mut Transcript,
    ) -> Result<Origin> {
        if self.function.mode == Mode::Cold {
            return Ok(Origin::Images(prepared.images.clone()));
        }
        let make = async || {
            let instance = self.initialise(service, prepared, transcript).await?;
            let sitting = Sitting::begin(service, instance.session(), PATIENCE).await?;
            let template =
                sitting.take(prepared.images.clone(), prepared.spec.budget.as_deref()).await;
            instance.end(Instant::now(), transcript).await;
            template
        };
        Ok(Origin::Template(self.template.get_or_try_init(make).await?.clone()))
    }

    /// Starts the runtime, and waits until it asks for a call. The error may be a [`Failure`].
    pub async fn initialise(
        &self,
        service: &Rc<Service>,
        prepared: &Prepared,
        transcript: &mut Transcript,
    ) -> Result<Instance> {
        let origin = Origin::Images(prepared.images.clone());
        let mut instance = Instance::start(service, &prepared.spec, &origin, None).await?;
        let mut deadline = Instant::now() + self.init_time();
        let failure = loop {
            match instance.hear(deadline, transcript).await? {
                Heard::Started => deadline = Instant::now() + self.init_time(),
                Heard::Output => {}
                Heard::Ready => return Ok(instance),
                Heard::Answered(_, payload) => break Failure::Reported(payload),
                Heard::Failed(failure) => break failure,
                Heard::Nothing => break Failure::NeverReady(self.init_time()),
            }
        };
        instance.end(Instant::now(), transcript).await;
        bail!(failure)
    }

    pub fn take_idle(&self) -> Option<Instance> {
        self.idle.borrow_mut().pop().map(|(_, instance)| instance)
    }

    pub fn keep_idle(self: &Rc<Self>, instance: Instance) {
        self.idle.borrow_mut().push((Instant::now(), instance));
        if self.has_sweeper.replace(true) {
            return;
        }
        let version = Rc::downgrade(self);
        spawn_local(async move {
            loop {
                sleep(IDLE_TIME).await;
                let Some(version) = version.upgrade() else { return };
                version.idle.borrow_mut().retain(|(used, _)| used.elapsed() < IDLE_TIME);
                if version.idle.borrow().is_empty() {
                    return version.has_sweeper.set(false);
                }
            }
        });
    }

    pub fn dismiss_idle(&self) {
        self.idle.take();
    }
}

fn spec(home: &Home, function: &Function) -> Result<Spec> {
    let image = Store::open(home.path())?.resolve(&function.image)?;
    let code = || Store::open_code(home.path())?.code(function.revision.as_str());
    function.spec(&image, function.code.is_some().then(code).transpose()?.as_ref())
}
