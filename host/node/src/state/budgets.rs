//! Named budgets, which compartments share. They outlive nodes, and each node is told on demand.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::disk::{Format, read_json, write_json};
use super::{Limits, Records, check_name, now};

/// The kernel limits the depth of its tree, of which the node and the compartment take their part.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub name: String,
    /// What nodes know it by. It is never used twice.
    pub number: u32,
    pub parent: Option<String>,
    pub limits: Limits,
    /// Nothing outside it runs on its CPUs.
    #[serde(default)]
    pub exclusive: bool,
    pub created: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Catalog {
    last_number: u32,
    budgets: Vec<Budget>,
}

impl Format for Catalog {
    const NEWEST: u32 = 2;

    /// An older reader would let others onto an exclusive budget's CPUs.
    fn version(&self) -> u32 {
        if self.budgets.iter().any(|budget| budget.exclusive) { 2 } else { 1 }
    }
}

impl Records {
    fn budgets_path(&self) -> PathBuf {
        self.home.state_folder().join("budgets.json")
    }

    fn catalog(&self) -> Result<Catalog> {
        Ok(read_json(&self.budgets_path())?.unwrap_or_default())
    }

    pub fn budgets(&self) -> Result<Vec<Budget>> {
        Ok(self.catalog()?.budgets)
    }

    /// The budget and those around it, outermost first.
    pub fn lineage(&self, name: Option<&str>) -> Result<Vec<Budget>> {
        let Some(name) = name else { return Ok(Vec::new()) };
        let mut budgets = self.budgets()?;
        let (mut lineage, mut next) = (Vec::new(), Some(name.to_owned()));
        while let Some(name) = next {
            let budget = budgets.swap_remove(position(&budgets, &name)?);
            next = budget.parent.clone();
            lineage.insert(0, budget);
        }
        Ok(lineage)
    }

    /// The CPUs that exclusive budgets keep from whatever is in that budget.
    pub fn cpus_denied_to(&self, budget: Option<&str>) -> Result<u64> {
        let own = self.lineage(budget)?.first().map(|outermost| outermost.number);
        let others =
            self.budgets()?.into_iter().filter(|it| it.exclusive && Some(it.number) != own);
        Ok(others.fold(0, |cpus, other| cpus | other.limits.cpus))
    }

    pub fn create_budget(
        &self,
        name: &str,
        parent: Option<&str>,
        limits: Limits,
        exclusive: bool,
    ) -> Result<()> {
        check_name(name)?;
        if exclusive {
            ensure!(parent.is_none(), "an exclusive budget cannot be inside another");
            ensure!(limits.cpus != 0, "an exclusive budget needs --cpuset-cpus");
            ensure!(
                limits.cpus & 1 == 0,
                "CPU 0 takes the node's interrupts, and cannot be exclusive"
            );
            let is_free = limits.cpus & self.cpus_denied_to(None)? == 0;
            ensure!(is_free, "another exclusive budget has one of those CPUs");
        }
        let depth = self.lineage(parent)?.len();
        ensure!(depth < MAX_DEPTH, "budgets nest at most {MAX_DEPTH} deep");
        let mut catalog = self.catalog()?;
        ensure!(position(&catalog.budgets, name).is_err(), "the budget {name} exists already");
        let number = catalog.last_number.checked_add(1).context("no budget number is left")?;
        let (name, parent) = (name.to_owned(), parent.map(str::to_owned));
        catalog.budgets.push(Budget { name, number, parent, limits, exclusive, created: now() });
        catalog.last_number = number;
        write_json(&self.budgets_path(), &catalog)
    }

    pub fn remove_budget(&self, name: &str) -> Result<Budget> {
        let mut catalog = self.catalog()?;
        let budget = catalog.budgets.remove(position(&catalog.budgets, name)?);
        let is_it = |other: &Option<String>| other.as_deref() == Some(name);
        if let Some(child) = catalog.budgets.iter().find(|child| is_it(&child.parent)) {
            bail!("the budget {name} holds the budget {}; remove that first", child.name);
        }
        if let Some(user) = self.list(true)?.flatten().find(|user| is_it(&user.spec.budget)) {
            bail!("the budget {name} is in use by compartment {}; remove that first", user.name);
        }
        if let Some(user) = self.functions()?.flatten().find(|user| is_it(&user.budget)) {
            bail!("the budget {name} is in use by function {}; remove that first", user.name);
        }
        write_json(&self.budgets_path(), &catalog)?;
        Ok(budget)
    }
}

fn position(budgets: &[Budget], name: &str) -> Result<usize> {
    (budgets.iter().position(|budget| budget.name == name))
        .with_context(|| format!("no such budget: {}", name.escape_debug()))
}
