//! Shows long work on standard error: a bar on a terminal, and an occasional line elsewhere.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use bulkhead_images::{Progress, Stage};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::output;

const LINE_INTERVAL: Duration = Duration::from_secs(2);

/// Dropping it clears the bar.
pub fn reporter() -> Box<dyn Progress> {
    if stderr().is_terminal() {
        Box::new(Bar(ProgressBar::hidden()))
    } else {
        Box::new(Lines { stage: Stage::Reading, done: 0, total: None, last_line: Instant::now() })
    }
}

struct Bar(ProgressBar);

impl Progress for Bar {
    fn begin(&mut self, stage: Stage, total: Option<u64>) {
        self.0.finish_and_clear();
        let (bar, template) = match total {
            Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {bytes}/{total_bytes}"),
            None => (ProgressBar::new_spinner(), "{msg} {spinner} {bytes}"),
        };
        let style = ProgressStyle::with_template(template).expect("the template is a constant");
        self.0 = (bar.with_style(style).with_finish(ProgressFinish::AndClear))
            .with_message(stage.to_string());
    }

    fn advance(&mut self, bytes: u64) {
        self.0.inc(bytes);
    }
}

struct Lines {
    stage: Stage,
    done: u64,
    total: Option<u64>,
    last_line: Instant,
}

impl Progress for Lines {
    fn begin(&mut self, stage: Stage, total: Option<u64>) {
        *self = Self { stage, done: 0, total, ..*self };
    }

    fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        if self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            let total = self.total.map(|total| format!(" of {}", HumanBytes(total)));
            let (stage, done) = (self.stage, HumanBytes(self.done));
            output::warn(format_args!("{stage}: {done}{}", total.unwrap_or_default()));
        }
    }
}
