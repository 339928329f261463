//! `budget create`, `ls` and `rm`.

use std::process::ExitCode;

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{Query, Reply};
use bulkhead_node::state::Budget;
use indicatif::HumanBytes;

use crate::control;
use crate::limits::{LimitFlags, cpu_list};
use crate::output::{self, Format, Listing};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a budget, whose limits its compartments share
    Create {
        /// Put it inside this budget
        #[arg(long, value_name = "BUDGET")]
        parent: Option<String>,
        #[command(flatten)]
        limits: LimitFlags,
        /// Keep all other tenants off the CPUs of --cpuset-cpus
        #[arg(long)]
        exclusive: bool,
        name: String,
    },
    /// List budgets
    #[command(alias = "list")]
    Ls(Listing),
    /// Remove budgets that nothing uses
    Rm {
        #[arg(required = true, value_name = "BUDGET")]
        names: Vec<String>,
    },
}

pub fn execute(home: &Home, command: Command) -> Result<ExitCode> {
    match command {
        Command::Create { parent, limits, exclusive, name } => {
            let limits = limits.settle()?;
            client::query(
                home,
                Query::CreateBudget { name: name.clone(), parent, limits, exclusive },
            )?;
            output::line(name)?;
        }
        Command::Ls(Listing { quiet, format }) => list(home, quiet, format)?,
        Command::Rm { names } => return control::remove_each(home, names, Query::RemoveBudget),
    }
    Ok(ExitCode::SUCCESS)
}

fn list(home: &Home, quiet: bool, format: Format) -> Result<()> {
    let replies = client::query(home, Query::Budgets)?;
    let mut budgets = replies.iter().filter_map(|reply| match reply {
        Reply::Budget(budget) => Some(budget),
        _ => None,
    });
    match format {
        _ if quiet => budgets.try_for_each(|budget| output::line(&budget.name)),
        Format::Json => budgets.try_for_each(|budget| output::line(json_row(budget))),
        Format::Table => {
            let heading = ["NAME", "PARENT", "MEMORY", "RESERVATION", "CPUS", "CPUSET", "PIDS"];
            let rows = [heading.map(Into::into)].into_iter().chain(budgets.map(table_row));
            output::table(&rows.collect::<Vec<_>>())
        }
    }
}

fn set(limit: u64) -> Option<u64> {
    (limit != 0).then_some(limit)
}

fn json_row(Budget { name, parent, limits, exclusive, created, .. }: &Budget) -> serde_json::Value {
    serde_json::json!({
        "name": name,
        "parent": parent,
        "created": created / 1_000_000_000,
        "memory": set(limits.memory),
        "memory_reservation": set(limits.reservation),
        "cpus": set(limits.quota).map(|quota| quota as f64 / 1000.0),
        "cpu_shares": set(limits.shares),
        "cpuset_cpus": set(limits.cpus).map(cpu_list),
        "exclusive": exclusive,
        "pids_limit": set(limits.threads),
    })
}

fn table_row(Budget { name, parent, limits, .. }: &Budget) -> [String; 7] {
    let size = |bytes| set(bytes).map(|bytes| HumanBytes(bytes).to_string());
    let cells = [
        Some(name.clone()),
        parent.clone(),
        size(limits.memory),
        size(limits.reservation),
        set(limits.quota).map(|quota| (quota as f64 / 1000.0).to_string()),
        set(limits.cpus).map(cpu_list),
        set(limits.threads).map(|threads| threads.to_string()),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}
