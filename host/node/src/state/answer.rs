//! Answers the queries that need no node: in the daemon, or in a command when there is no daemon.

use anyhow::{Result, bail};
use bulkhead_images::{Store, Window};

use super::function::Function;
use super::{Record, Records, Snapshot, Status};
use crate::protocol::{Action, Query, Reply};

impl Records {
    /// An [`Action`] other than `Find` must be for a compartment that has ended.
    pub(crate) fn answer(&self, query: &Query) -> Result<Vec<Reply>> {
        match query {
            Query::List { all } => {
                if *all {
                    self.sweep()?;
                }
                let shown = |record: &Record| *all || record.state.status != Status::Exited;
                let replies = self.list(*all)?.filter_map(|record| match record {
                    Ok(record) => shown(&record).then(|| Reply::Record(record.into())),
                    Err(error) => Some(Reply::Warning(format!("{error:#}"))),
                });
                Ok(replies.collect())
            }
            Query::Budgets => Ok(self.budgets()?.into_iter().map(Reply::Budget).collect()),
            Query::CreateBudget { name, parent, limits, exclusive } => self
                .create_budget(name, parent.as_deref(), *limits, *exclusive)
                .map(|()| Vec::new()),
            Query::RemoveBudget(name) => Ok(vec![Reply::Budget(self.remove_budget(name)?)]),
            Query::Networks => Ok(self.networks()?.into_iter().map(Reply::Network).collect()),
            Query::CreateNetwork(blueprint) => self.create_network(blueprint).map(|_| Vec::new()),
            Query::RemoveNetwork(name) => self.remove_network(name).map(|_| Vec::new()),
            Query::Snapshots => Ok(Vec::new()),
            Query::TakeSnapshot { compartment, .. } => {
                self.resolve(compartment)?;
                bail!("compartment {compartment} is not running")
            }
            Query::RemoveSnapshot(name) => Err(Snapshot::not_found(name)),
            Query::Functions(Some(name)) => {
                let function = self.function(name)?.ok_or_else(|| Function::not_found(name))?;
                Ok(vec![Reply::Function((function, Default::default()).into())])
            }
            Query::Functions(None) => {
                let replies = self.functions()?.map(|function| match function {
                    Ok(function) => Reply::Function((function, Default::default()).into()),
                    Err(error) => Reply::Warning(format!("{error:#}")),
                });
                Ok(replies.collect())
            }
            Query::RemoveFunction(name) => {
                self.remove_function(name)?;
                self.free_unused_code().map(|()| Vec::new())
            }
            Query::RemoveVolume(name) => {
                self.check_volume_unused(name, None)?;
                bulkhead_volumes::Store::new(self.home.path()).remove(name)?;
                Ok(Vec::new())
            }
            Query::KillFileServer(name) => {
                bulkhead_volumes::Store::new(self.home.path()).get(name)?;
                bail!(bulkhead_volumes::Error::NotServed(name.clone()))
            }
            Query::Act(name, action) => {
                let id = self.resolve(name)?;
                match action {
                    Action::Find | Action::Wait => Ok(vec![Reply::Record(self.get(&id)?.into())]),
                    Action::Remove { .. } => self.remove(&id).map(|()| Vec::new()),
                    Action::Stop { .. } => self.keep_stopped(self.get(&id)?).map(|()| Vec::new()),
                    Action::Measure | Action::Holdings { .. } => Ok(Vec::new()),
                    Action::Signal(_) | Action::Pause | Action::Resume => {
                        bail!("compartment {name} is not running")
                    }
                }
            }
        }
    }

    /// While a function cannot be read, any of the code may be its.
    fn free_unused_code(&self) -> Result<()> {
        let Ok(functions) = self.functions()?.collect::<Result<Vec<_>>>() else { return Ok(()) };
        let is_used = |revision: &str| functions.iter().any(|it| it.revision.as_str() == revision);
        Store::open_code(self.home.path())?.sweep_code(is_used)?;
        Ok(Window::open(self.home.path())?.reclaim()?)
    }

    /// One that ended with its node would otherwise come back with the next.
    fn keep_stopped(&self, mut record: Record) -> Result<()> {
        if record.wants_revival() && !record.state.stopped_by_user {
            record.state.stopped_by_user = true;
            super::write_json(&self.folder(&record.id).record(), &record)?;
        }
        Ok(())
    }
}
