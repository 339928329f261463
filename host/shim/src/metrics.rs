//! What a compartment uses, in the shape of a cgroup of version 1, which every containerd reads.

use bulkhead_node::protocol::Measurement;
use containerd_shim::protos::cgroups::metrics::Metrics;

pub fn of(used: &Measurement, most_threads: u64) -> Metrics {
    let mut metrics = Metrics::new();
    let pids = metrics.pids.mut_or_insert_default();
    (pids.current, pids.limit) = (used.threads.into(), most_threads);
    metrics.cpu.mut_or_insert_default().usage.mut_or_insert_default().total = used.cpu_time;

    // An image's pages are the node's, so all of this is the working set.
    let memory = metrics.memory.mut_or_insert_default();
    (memory.rss, memory.total_rss) = (used.memory, used.memory);
    memory.hierarchical_memory_limit = used.memory_limit;
    let usage = memory.usage.mut_or_insert_default();
    (usage.usage, usage.max, usage.limit) = (used.memory, used.peak_memory, used.memory_limit);
    metrics
}
