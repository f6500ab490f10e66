//! The status in Prometheus's text format.

use std::fmt::{Display, Write};

use crate::agent::{Gauge, Operation, Status};
use crate::model::Limit;
use crate::plan::{Health, PoolView};

#[derive(Default)]
struct Page {
    text: String,
    family: String,
}

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        self.family = format!("holdall_{name}");
        let _ = writeln!(self.text, "# HELP {0} {help}\n# TYPE {0} {kind}", self.family);
        self
    }

    /// Allocates nothing of its own, since each volume has five.
    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        self.text.extend([&self.family, suffix]);
        for (index, (name, text)) in labels.iter().enumerate() {
            self.text.extend([if index == 0 { "{" } else { "," }, name, "=\""]);
            for character in text.chars() {
                match character {
                    '\n' => self.text.push_str(r"\n"),
                    '\\' | '"' => self.text.extend(['\\', character]),
                    _ => self.text.push(character),
                }
            }
            self.text.push('"');
        }
        let _ = writeln!(self.text, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }
}

type PoolGauge = (&'static str, &'static str, fn(&PoolView) -> Option<u128>);

const POOL_GAUGES: [PoolGauge; 4] = [
    ("pool_ready", "Whether the pool's storage is there.", |pool| {
        Some(matches!(pool.health, Health::Ready(_)).into())
    }),
    ("pool_capacity_bytes", "The most that the pool may promise.", |pool| {
        pool.capacity().map(|size| size.0.into())
    }),
    ("pool_available_bytes", "Free space beyond the pool's reserve.", |pool| {
        pool.available().map(|size| size.0.into())
    }),
    ("pool_promised_bytes", "The enforced sizes of the pool's volumes, added up.", |pool| {
        Some(pool.tally.promised_bytes)
    }),
];

type VolumeGauge = (&'static str, &'static str, fn(&Gauge) -> Option<u64>);

const VOLUME_GAUGES: [VolumeGauge; 5] = [
    ("volume_used_bytes", "The blocks that the volume's files take.", |gauge| {
        Some(gauge.usage?.bytes)
    }),
    ("volume_used_inodes", "The volume's files, directories and links.", |gauge| {
        Some(gauge.usage?.inodes)
    }),
    ("volume_capacity_bytes", "The volume's size.", |gauge| Some(gauge.size.0)),
    ("volume_ready", "Whether the volume was there, and mounted, when last seen.", |gauge| {
        Some((!gauge.is_unready).into())
    }),
    ("volume_enforced", "Whether the volume is kept to its size.", |gauge| {
        Some((gauge.limit != Limit::None).into())
    }),
];

pub fn render(status: &Status) -> String {
    let mut page = Page::default();
    page.family("build_info", "gauge", "The version that is running.").sample(
        "",
        &[("version", env!("CARGO_PKG_VERSION"))],
        1,
    );
    page.family("config_valid", "gauge", "Whether the latest config is the one in force.").sample(
        "",
        &[],
        u8::from(status.config_complaint.is_none()),
    );
    for (name, help, read) in POOL_GAUGES {
        page.family(name, "gauge", help);
        for (pool, value) in status.pools.iter().filter_map(|pool| Some((pool, read(pool)?))) {
            page.sample("", &[("pool", &pool.name)], value);
        }
    }
    for (name, help, read) in VOLUME_GAUGES {
        page.family(name, "gauge", help);
        for (claim, value) in status
            .gauges
            .lock()
            .values()
            .filter_map(|gauge| Some((&gauge.claim.as_ref()?.key, read(gauge)?)))
        {
            page.sample(
                "",
                &[("namespace", &claim.namespace), ("persistentvolumeclaim", &claim.name)],
                value,
            );
        }
    }
    page.family("orphans", "gauge", "Volumes whose data has outlived their PV.").sample(
        "",
        &[],
        status.orphans,
    );
    page.family("plans_total", "counter", "How often a volume was planned for.").sample(
        "",
        &[],
        status.counters.plans,
    );
    let operations = Operation::COUNTED.map(|(operation, name)| {
        (
            [("operation", name)],
            status.counters.operations.get(&operation).copied().unwrap_or_default(),
        )
    });
    page.family("operations_total", "counter", "Operations attempted.");
    for (labels, attempts) in &operations {
        page.sample("", labels, attempts.count);
    }
    page.family("operation_failures_total", "counter", "Attempts that failed.");
    for (labels, attempts) in &operations {
        page.sample("", labels, attempts.failures);
    }
    page.family("operation_duration_seconds", "summary", "How long the attempts took.");
    for (labels, attempts) in &operations {
        page.sample("_sum", labels, attempts.duration.as_secs_f64());
        page.sample("_count", labels, attempts.count);
    }
    page.text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let mut page = Page { family: "x".to_owned(), ..Page::default() };
        page.sample("", &[], 1);
        page.sample("_sum", &[("a", "\\\"}\né"), ("b", "")], 2);
        assert_eq!(page.text, concat!("x 1\n", r#"x_sum{a="\\\"}\né",b=""} 2"#, "\n"));
    }
}
