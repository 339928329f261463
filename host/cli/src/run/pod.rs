//! The flags that put a compartment in a pod.

use anyhow::Result;
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::state::Pod;

#[derive(clap::Args)]
pub struct PodFlags {
    /// Make it the head of a pod, which others can join
    #[arg(long)]
    new_pod: bool,
    /// Join this head's pod, and share its localhost, host name and /dev/shm
    #[arg(long, value_name = "HEAD", conflicts_with_all = ["new_pod", "hostname", "time"])]
    pod: Option<String>,
    /// See the processes of the pod's head, and be seen by them
    #[arg(long, requires = "pod")]
    share_processes: bool,
}

/// What a compartment has from its pod.
#[derive(Default)]
pub struct Belonging {
    pub pod: Option<Pod>,
    pub host_name: Option<String>,
}

impl PodFlags {
    pub fn settle(&self, home: &Home) -> Result<Belonging> {
        let Some(name) = &self.pod else {
            return Ok(Belonging { pod: self.new_pod.then_some(Pod::Head), host_name: None });
        };
        let head = client::find(home, name)?;
        let pod = Pod::Member { head: head.id, shares_processes: self.share_processes };
        Ok(Belonging { pod: Some(pod), host_name: Some(head.spec.host_name) })
    }
}
