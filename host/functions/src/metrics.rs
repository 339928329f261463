//! `/metrics`, in version 0.0.4 of Prometheus's text format.

use std::fmt::{self, Write};
use std::time::Duration;

use bulkhead_node::client::function;
use bulkhead_node::home::Home;
use bulkhead_node::state::function::{Activity, DURATION_BOUNDS, Function};
use hyper::StatusCode;
use hyper::header::HeaderValue;

use crate::failure::{Failure, Kind};
use crate::message::{self, Response};

const FORMAT: HeaderValue = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
const PREFIX: &str = "bulkhead_function_";

type Reading = fn(&Activity) -> f64;

/// Prometheus's convention tells the kind: only a counter's name ends in `_total`.
const SERIES: [(&str, &str, Reading); 10] = [
    ("calls_total", "Calls that have ended.", |it| it.calls as f64),
    ("errors_total", "Calls that have failed.", |it| it.errors as f64),
    ("throttles_total", "Calls that were refused for overload.", |it| it.throttles as f64),
    ("start_seconds_total", "Time taken to start calls.", |it| seconds(it.total.start_time)),
    ("run_seconds_total", "Time taken by handlers.", |it| seconds(it.total.run_time)),
    ("cpu_seconds_total", "CPU time used by calls.", |it| seconds(it.total.cpu_time)),
    ("running", "Calls that are running.", |it| it.running as f64),
    ("waiting", "Calls that wait for their turn.", |it| it.waiting as f64),
    ("events", "Events that have been accepted and are not over.", |it| it.events as f64),
    ("peak_memory_bytes", "The most memory of any one call.", |it| it.total.peak_memory as f64),
];

pub fn report(home: &Home) -> Result<Response, Failure> {
    let (functions, _) = function::list(home)?;
    let text = render(&functions).map_err(|error| Kind::Internal.because(error))?;
    Ok(message::typed(StatusCode::OK, FORMAT, text.into_bytes()))
}

/// A function's name needs no escaping.
fn render(functions: &[(Function, Activity)]) -> Result<String, fmt::Error> {
    let mut text = String::new();
    for (series, help, reading) in SERIES {
        let kind = if series.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(text, "# HELP {PREFIX}{series} {help}\n# TYPE {PREFIX}{series} {kind}")?;
        for (Function { name, .. }, activity) in functions {
            writeln!(text, "{PREFIX}{series}{{function=\"{name}\"}} {}", reading(activity))?;
        }
    }
    let series = format!("{PREFIX}duration_seconds");
    writeln!(text, "# HELP {series} A call's whole life in the node.\n# TYPE {series} histogram")?;
    for (Function { name, .. }, Activity { calls, total, durations, .. }) in functions {
        let bounds = DURATION_BOUNDS.iter().map(|bound| bound.as_secs_f64().to_string());
        for (bound, count) in bounds.zip(durations).chain([("+Inf".to_owned(), calls)]) {
            writeln!(text, "{series}_bucket{{function=\"{name}\",le=\"{bound}\"}} {count}")?;
        }
        writeln!(text, "{series}_sum{{function=\"{name}\"}} {}", seconds(total.life))?;
        writeln!(text, "{series}_count{{function=\"{name}\"}} {calls}")?;
    }
    Ok(text)
}

fn seconds(nanoseconds: u64) -> f64 {
    Duration::from_nanos(nanoseconds).as_secs_f64()
}
