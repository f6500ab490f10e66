//! `holdall check`.

use serde_json::json;

use super::output::{self, table};
use super::session::Session;
use super::{Context, Failure, Result, conclude};
use crate::api::kube::KubeApi;
use crate::api::{Api, ApiError, Query};
use crate::config::{ClusterConfig, Config};
use crate::control::protocol::{Reply, Request};
use crate::install::{PERMISSIONS, resource};
use crate::model::{Class, Enforce, Kind, Limits, Mode, Node, Pool, keys};
use crate::pool::Concern;
use crate::store::Intent;

#[derive(clap::Args)]
pub struct Arguments {
    /// The format
    #[arg(short, long, value_parser = ["json"])]
    output: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Ok,
    Warning,
    Failed,
}

struct Finding {
    name: String,
    level: Level,
    detail: String,
    remedy: String,
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn ok(&mut self, name: &str, detail: impl Into<String>) {
        self.0.push(Finding {
            name: name.to_owned(),
            level: Level::Ok,
            detail: detail.into(),
            remedy: String::new(),
        });
    }

    /// Holdall's messages end in their remedy, after a semicolon. `otherwise` is for one that has none.
    fn add(&mut self, level: Level, name: &str, message: &str, otherwise: &str) {
        let (detail, remedy) = message.rsplit_once("; ").unwrap_or((message, otherwise));
        self.0.push(Finding {
            name: name.to_owned(),
            level,
            detail: detail.to_owned(),
            remedy: remedy.to_owned(),
        });
    }
}

pub fn run(context: &Context<'_>, arguments: &Arguments) -> Result {
    let (config, mut report) = (&context.config, Report::default());
    report.ok("config", format!("{} is valid", config.origin));
    let opened = context.session(Intent::Read, |session| {
        check_store(&mut report, session, config);
        check_pools(&mut report, session)?;
        if let Some(cluster) = &config.cluster {
            check_cluster(&mut report, cluster, session)?;
        }
        check_classes(&mut report, session)
    });
    match opened {
        Err(Failure::Usage(problem)) => {
            report.add(Level::Failed, "store", &problem, "fix the config")
        }
        Err(Failure::Work(problems)) => report.add(
            Level::Failed,
            "store",
            &problems.join(" "),
            "run this as the user that owns state_dir",
        ),
        other => other?,
    }
    let level = |finding: &Finding| match finding.level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Failed => "failed",
    };
    let text = if arguments.output.is_some() {
        let item = |found: &Finding| json!({"name": found.name, "status": level(found), "detail": found.detail, "remedy": found.remedy});
        output::json(&output::list(report.0.iter().map(item).collect()))
    } else {
        let lines = |found: &Finding| {
            let remedy = (!found.remedy.is_empty())
                .then(|| vec![String::new(), String::new(), format!("fix: {}", found.remedy)]);
            std::iter::once(vec![level(found).to_owned(), found.name.clone(), found.detail.clone()])
                .chain(remedy)
        };
        table(&report.0.iter().flat_map(lines).collect::<Vec<_>>(), "")
    };
    let failed = report.0.iter().filter(|finding| finding.level == Level::Failed);
    conclude(&text, failed.map(|finding| format!("the check of {} failed", finding.name)).collect())
}

fn check_store(report: &mut Report, session: &Session<'_>, config: &Config) {
    let about = &session.about;
    report.ok(
        "store",
        format!("{}{}", about.store, if about.is_encrypted { ", encrypted" } else { "" }),
    );
    if !config.store.secrets.is_empty() && !about.is_encrypted {
        report.add(
            Level::Warning,
            "encryption",
            "the store is not encrypted yet",
            "run holdall store rekey, or reload the agent",
        );
    }
    if about.mode != config.mode() {
        let message = format!(
            "the store is in {} mode and this config is not; give the agent's config with --config",
            about.mode
        );
        report.add(Level::Warning, "mode", &message, "");
    }
    match (about.is_agent, &about.waiting_for, about.mode) {
        (true, None, _) => report.ok("agent", "running"),
        (true, Some(why), _) => report.add(
            Level::Failed,
            "agent",
            &format!("running, but waiting for {why}"),
            "see its log",
        ),
        (false, _, Mode::Cluster) => report.add(
            Level::Warning,
            "agent",
            "not running, so no claim is served here",
            "start holdall run",
        ),
        (false, _, Mode::Standalone) => {
            report.ok("agent", "not running; each command does its own work")
        }
    }
}

fn check_pools(report: &mut Report, session: &Session<'_>) -> Result {
    for reply in session.ask(Request::Examine)? {
        let Reply::Examined(pool, concerns) = reply else { continue };
        let (name, location) = (format!("pool {}", pool.meta.name), &pool.location);
        for concern in &concerns {
            match concern {
                Concern::Enforcement(limits) => check_limits(report, &pool.meta.name, limits),
                Concern::Failure(why) => {
                    report.add(Level::Failed, &name, why, "check its disk and its permissions")
                }
                Concern::Warning(why) | Concern::MountWarning(why) => {
                    report.add(Level::Warning, &name, why, "")
                }
            }
        }
        match (pool.available, pool.reason.as_str()) {
            _ if concerns.iter().any(|concern| matches!(concern, Concern::Failure(_))) => {}
            (Some(free), "") if free.0 == 0 => report.add(
                Level::Failed,
                &name,
                &format!("{location} is out of space, or down to its reserve"),
                "free some space or lower its reserve",
            ),
            (free, "") => report.ok(
                &name,
                format!(
                    "{location} is ready{}",
                    free.map_or(String::new(), |free| format!(
                        ", with {} available",
                        free.rounded()
                    ))
                ),
            ),
            (_, Pool::UNUSED) => {
                report.ok(&name, format!("{location} will be initialised on first use"))
            }
            (_, Pool::ELSEWHERE) => report.ok(&name, Pool::ELSEWHERE),
            (_, why) => report.add(Level::Failed, &name, why, "check its disk and its permissions"),
        }
    }
    Ok(())
}

fn check_limits(report: &mut Report, pool: &str, limits: &Limits) {
    let detail = match (&limits.quota, limits.choose(Enforce::Always)) {
        (Ok(()), _) => {
            "every size is enforced by a project quota, unless its class has enforce: never"
                .to_owned()
        }
        (Err(why), Ok(_)) => format!(
            "with enforce: always a volume is an image, and otherwise a plain directory, since {why}"
        ),
        (_, Err(why)) => {
            format!("volumes are plain directories, and enforce: always is refused, since {why}")
        }
    };
    report.ok("enforcement", format!("in pool {pool}, {detail}"));
}

fn check_cluster(report: &mut Report, cluster: &ClusterConfig, session: &Session<'_>) -> Result {
    const APPLY_RBAC: &str =
        "apply the output of holdall manifests, and bind its ClusterRole to these credentials";
    let api = match KubeApi::impatient(cluster) {
        Ok(api) => api,
        Err(error) => {
            report.add(Level::Failed, "api", &error.to_string(), "fix kubeconfig under [cluster]");
            return Ok(());
        }
    };
    let mut denied = Vec::new();
    match api.cluster_id() {
        Ok(id) => report.ok("api", format!("reached cluster {id}")),
        Err(ApiError::Rejected { code: 403, .. }) => {
            denied.push("get namespace kube-system".to_owned())
        }
        Err(error) => {
            report.add(
                Level::Failed,
                "api",
                &error.to_string(),
                "check that the API server is running and the kubeconfig is current",
            );
            return Ok(());
        }
    }
    for (kind, part, verbs) in PERMISSIONS {
        for verb in verbs {
            if !api.may(verb, kind, part).map_err(|error| error.to_string())? {
                denied.push(format!("{verb} {}", resource(kind, part)));
            }
        }
    }
    if denied.is_empty() {
        report.ok("permissions", "all that the agent needs");
    } else {
        report.add(
            Level::Failed,
            "permissions",
            &format!("may not {}", denied.join(", ")),
            APPLY_RBAC,
        );
    }
    let node = &session.about.node;
    match session.all::<Node>(Query::named(Kind::Node, node))?.first() {
        Some(_) => report.ok("node", format!("{node} is in the cluster")),
        None => report.add(
            Level::Failed,
            "node",
            &format!("there is no node named {node}"),
            "set node_name to the name that kubectl get nodes shows",
        ),
    }
    Ok(())
}

fn check_classes(report: &mut Report, session: &Session<'_>) -> Result {
    let classes = session.all::<Class>(Query::all(Kind::Class))?;
    let ours: Vec<_> = classes
        .iter()
        .filter(|class| session.config.provisioners.serves(&class.provisioner))
        .collect();
    if ours.is_empty() {
        report.add(
            Level::Warning,
            "classes",
            &format!("no class has provisioner {}", keys::PROVISIONER),
            "apply the output of holdall manifests",
        );
    }
    for (class, refusal) in ours.iter().filter_map(|class| {
        Some((class, crate::class::intent(class, &session.config.provisioners).err()?))
    }) {
        report.add(
            Level::Failed,
            &format!("class {}", class.meta.name),
            &refusal.to_string(),
            "fix its parameters",
        );
    }
    let defaults: Vec<_> = classes
        .iter()
        .filter(|class| class.is_default())
        .map(|class| class.meta.name.as_str())
        .collect();
    let advice = format!("annotate exactly one with {}=true", keys::DEFAULT_CLASS);
    match defaults.as_slice() {
        [name] => report.ok("default class", *name),
        [] => report.add(
            Level::Warning,
            "default class",
            "there is none, so a claim that names no class waits",
            &advice,
        ),
        many => report.add(
            Level::Warning,
            "default class",
            &format!("{} are all the default, and the newest wins", many.join(", ")),
            &advice,
        ),
    }
    Ok(())
}
