//! Functions while the daemon has them in hand.
//!
//! A function is [`Deployed`] from its first use in this node until it is removed, and has one
//! [`Version`] at a time. A call waits at the function's [`Gate`], and then runs in an instance of
//! whichever version is current. So a redeploy is one assignment, and calls that have begun finish
//! as they began.

mod call;
mod events;
mod failure;
mod gate;
mod instance;
mod requests;
mod transcript;
mod version;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Notify;

use self::events::Spool;
pub use self::events::revive_all;
use self::gate::Gate;
pub use self::requests::{deploy, invoke};
use self::version::Version;
use super::service::Service;
use crate::home::Home;
use crate::protocol::Reply;
use crate::state::Folder;
use crate::state::function::{Activity, Function};
use crate::state::log::Log;

pub struct Functions {
    home: Home,
    by_name: RefCell<HashMap<String, Rc<Deployed>>>,
}

pub struct Deployed {
    pub log: RefCell<Log>,
    /// Also notified when it is gone.
    pub log_changed: Notify,
    version: RefCell<Rc<Version>>,
    gate: Rc<Gate>,
    spool: Spool,
    activity: RefCell<Activity>,
    /// It has been removed, or the node has ended. Its folder may be another's by now.
    is_gone: Cell<bool>,
}

impl Functions {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), by_name: RefCell::default() }
    }

    pub fn find(&self, service: &Service, name: &str) -> Result<Rc<Deployed>> {
        if let Some(deployed) = self.by_name.borrow().get(name) {
            return Ok(deployed.clone());
        }
        let function = service.records.function(name)?.ok_or_else(|| Function::not_found(name))?;
        Ok(self.install(Version::new(function)))
    }

    /// It must be the one on disk.
    fn install(&self, version: Rc<Version>) -> Rc<Deployed> {
        let Function { name, concurrency, .. } = &version.function;
        let add = || {
            Rc::new(Deployed {
                log: RefCell::new(Function::log(&self.home, name)),
                log_changed: Notify::new(),
                version: RefCell::new(version.clone()),
                gate: Rc::default(),
                spool: Spool::open(Folder::of_function(&self.home, name).events()),
                activity: RefCell::default(),
                is_gone: Cell::new(false),
            })
        };
        let deployed = self.by_name.borrow_mut().entry(name.clone()).or_insert_with(add).clone();
        deployed.gate.set_limit(*concurrency);
        deployed.version.replace(version);
        deployed
    }

    pub fn forget(&self, name: &str) {
        let removed = self.by_name.borrow_mut().remove(name);
        removed.inspect(|deployed| deployed.close());
    }

    /// For when the node has ended.
    pub fn close(&self) {
        self.by_name.take().values().for_each(|deployed| deployed.close());
    }

    /// How many calls are running.
    pub fn running(&self) -> usize {
        self.by_name.borrow().values().map(|deployed| deployed.gate.running() as usize).sum()
    }

    pub fn add_activity(&self, reply: &mut Reply) {
        if let Reply::Function(it) = reply
            && let Some(deployed) = self.by_name.borrow().get(&it.0.name)
        {
            it.1 = Activity {
                running: deployed.gate.running().into(),
                waiting: deployed.gate.waiting().into(),
                events: deployed.spool.count(),
                ..deployed.activity.borrow().clone()
            };
        }
    }
}

impl Deployed {
    pub fn is_gone(&self) -> bool {
        self.is_gone.get()
    }

    fn version(&self) -> Rc<Version> {
        self.version.borrow().clone()
    }

    fn close(&self) {
        self.is_gone.set(true);
        self.gate.set_limit(0);
        self.version().dismiss_idle();
        self.log_changed.notify_waiters();
    }
}
