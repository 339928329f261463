//! `node start`, `stop`, `status` and `restart-driver`.

use anyhow::{Result, ensure};
use bulkhead_node::handshake::Status;
use bulkhead_node::home::Home;
use bulkhead_node::protocol::{self, Reply, Request};
use bulkhead_node::settings::{Accel, Wishes};
use bulkhead_node::{BUILD, client};
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use indicatif::HumanBytes;

use crate::output::{self, Format};
use crate::{node_logs, size};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start the node, and wait until it is ready
    Start {
        /// The number of CPUs [default: the host's]
        #[arg(long, value_name = "N")]
        cpus: Option<u32>,
        /// The most memory that it may take, such as 512m or 4g [default: half of the host's]
        #[arg(long, value_name = "SIZE", value_parser = size::parse)]
        memory: Option<u64>,
        /// Hardware virtualisation or emulation [default: kvm where it works]
        #[arg(long, value_parser = accel_parser())]
        accel: Option<Accel>,
        /// Whether an IOMMU confines each device to its driver's buffers [default: on]
        #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        iommu: Option<bool>,
    },
    /// Kill the compartments, save the files of those that are kept, and stop the node
    Stop,
    /// Show whether a node is running, and its size and load
    Status {
        /// How to print the status
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print the node's log
    Logs {
        /// Go on printing until the node stops
        #[arg(short, long)]
        follow: bool,
    },
    /// Kill one of the node's drivers or its switch, which is then started again
    RestartDriver {
        #[arg(default_value = "network")]
        driver: Driver,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Driver {
    /// The network device's
    #[value(alias = "net")]
    Network,
    /// Those of the block devices, which hold volumes and spilled files
    Disk,
    /// That of the channel to the host
    Channel,
    /// The one that gives free memory back to the host
    Balloon,
    /// The switch between compartments
    Switch,
}

fn accel_parser() -> impl TypedValueParser<Value = Accel> {
    PossibleValuesParser::new([Accel::Kvm.name(), Accel::Tcg.name()])
        .map(|name| if name == Accel::Kvm.name() { Accel::Kvm } else { Accel::Tcg })
}

pub fn execute(home: &Home, command: Command) -> Result<()> {
    match command {
        Command::Start { cpus, memory, accel, iommu } => {
            start(home, &Wishes { cpus, memory, accel, iommu })
        }
        Command::Stop => Ok(client::stop(home).map(drop)?),
        Command::Status { format: Format::Table } => show(&client::status(home)?),
        Command::Status { format: Format::Json } => {
            output::line(serde_json::to_string(&client::status(home)?)?)
        }
        Command::Logs { follow } => node_logs::print(home, follow),
        Command::RestartDriver { driver } => {
            let driver = match driver {
                Driver::Network => protocol::Driver::Network,
                Driver::Disk => protocol::Driver::Disk,
                Driver::Channel => protocol::Driver::Channel,
                Driver::Balloon => protocol::Driver::Balloon,
                Driver::Switch => protocol::Driver::Switch,
            };
            Ok(client::restart_driver(home, driver)?)
        }
    }
}

/// A node that runs already will do, unless it differs from what was asked for.
fn start(home: &Home, wishes: &Wishes) -> Result<()> {
    let (_, reply) = client::request(home, wishes, &Request::AwaitReady)?;
    ensure!(
        matches!(reply, Reply::Ready(node) if wishes.are_met_by(&node)),
        "a node with other settings is running already. See `bulkhead node status`, and run \
         `bulkhead node stop` first to change them."
    );
    Ok(())
}

fn show(status: &Status) -> Result<()> {
    let state = match status {
        Status { running: false, .. } => "not running",
        Status { responding: false, .. } => "running, but not responding",
        _ => "running",
    };
    let accel = status.accel.as_deref().map(|accel| match accel {
        "tcg" => "tcg (emulated; `bulkhead doctor` says whether KVM would work)".to_owned(),
        other => other.to_owned(),
    });
    let memory = status.memory_free.zip(status.memory_total);
    let memory =
        memory.map(|(free, all)| format!("{} free of {}", HumanBytes(free), HumanBytes(all)));
    let build = status.build.as_deref().map(|build| match build {
        BUILD => build.to_owned(),
        _ => format!("{build} (another build: `bulkhead node stop` makes way for this one)"),
    });
    let drivers = status.iommu.map(|has_iommu| match has_iommu {
        true => "confined by an IOMMU".to_owned(),
        false => "trusted, since there is no IOMMU".to_owned(),
    });
    let features = status.features.as_ref().map(|names| match names[..] {
        [] => "none".to_owned(),
        _ => names.join(", "),
    });
    let count = |count: Option<u64>| count.map(|count| count.to_string());
    let if_any = |restarts: Option<u64>| count(restarts.filter(|&restarts| restarts != 0));
    let number = |number: Option<u32>| number.map(|number| number.to_string());
    let rows = [
        ("Node:", Some(state.to_owned())),
        ("Acceleration:", accel),
        ("CPUs:", number(status.cpus)),
        ("Memory:", memory),
        ("Compartments:", number(status.compartments)),
        ("Features:", features),
        ("Drivers:", drivers),
        ("Driver restarts:", count(status.network_driver_restarts)),
        ("Disk restarts:", count(status.disk_restarts)),
        ("Channel restarts:", if_any(status.channel_restarts)),
        ("Balloon restarts:", if_any(status.balloon_restarts)),
        ("Switch restarts:", if_any(status.switch_restarts)),
        ("Daemon's pid:", number(status.pid)),
        ("QEMU's pid:", number(status.qemu_pid)),
        ("Build:", build),
    ];
    let known = rows.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?]));
    output::table(&known.collect::<Vec<_>>())
}
