//! `holdall apply`.

use std::fmt::Write;
use std::path::PathBuf;

use super::input::read_manifests;
use super::output::note;
use super::target::{Namespace, short_name};
use super::{Context, Result, conclude};
use crate::api::embedded::Rejection;
use crate::control::protocol::{Place, Reply, Request};
use crate::manifest::Manifest;
use crate::model::Object;

#[derive(clap::Args)]
pub struct Arguments {
    /// A manifest in YAML or JSON, a directory of them, or - for stdin
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    namespace: Namespace,
}

pub fn run(context: &Context<'_>, arguments: &Arguments) -> Result {
    context.require_standalone()?;
    let Manifest { objects, origins, .. } =
        read_manifests(&arguments.filename, &arguments.namespace)?;
    let keys: Vec<_> = objects.iter().map(Object::key).collect();
    let (mut paths, mut problems) = (String::new(), Vec::new());
    for reply in context.standalone_session(|session| session.ask(Request::Apply(objects)))? {
        match reply {
            Reply::Applied(Ok(verdicts)) => {
                for (key, verdict) in keys.iter().zip(verdicts) {
                    note(format_args!(
                        "{} {}",
                        short_name(key),
                        format!("{verdict:?}").to_lowercase()
                    ));
                }
            }
            Reply::Applied(Err(rejections)) => {
                for Rejection { index, problems: found } in rejections {
                    problems.extend(
                        origins
                            .get(index)
                            .iter()
                            .flat_map(|origin| found.iter().map(|problem| origin.locate(problem))),
                    );
                }
            }
            Reply::Standing(_, Ok(Place { source, directory })) => {
                // Its pool may have moved since.
                let local = directory.filter(|_| source.local_path().is_some());
                _ = writeln!(
                    paths,
                    "{}",
                    local.map_or_else(|| source.to_string(), |path| path.display().to_string())
                );
            }
            Reply::Standing(claim, Err(why)) => problems.push(format!("{claim}: {why}")),
            _ => {}
        }
    }
    conclude(&paths, problems)
}
