//! `holdall manifests`.

use std::path::Path;

use super::output::{note, print};
use super::{Failure, Result};
use crate::config::Config;
use crate::install::{self, DEFAULT_IMAGE, Options};
use crate::model::names::is_dns_label;
use crate::pool::Drivers;

#[derive(clap::Args)]
pub struct Arguments {
    /// The image that the agents run
    #[arg(long, value_name = "REF", default_value = DEFAULT_IMAGE, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: String,
    /// The namespace to install into, which must exist
    #[arg(short, long, value_name = "NS", default_value = "kube-system", value_parser = namespace)]
    namespace: String,
    /// Add an admission policy that holds each agent to its own node's local volumes
    #[arg(long)]
    restrict_nodes: bool,
    /// Use the host's network though the config names no NFS server, for classes that will
    #[arg(long)]
    host_network: bool,
}

fn namespace(text: &str) -> std::result::Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("use lower-case letters, digits and '-'")
}

pub fn run(
    config: Option<&Path>,
    drivers: &Drivers,
    Arguments { image, namespace, restrict_nodes, host_network }: &Arguments,
) -> Result {
    let options =
        Options { image, namespace, restrict_nodes: *restrict_nodes, host_network: *host_network };
    let manifest = Config::read(config)
        .and_then(|(text, path)| install::manifest(&text, path, drivers, &options));
    let manifest = manifest.map_err(|error| Failure::Usage(error.to_string()))?;
    for remark in &manifest.notes {
        note(format_args!("note: {remark}"));
    }
    Ok(print(
        &serde_saphyr::to_string_multiple(&manifest.objects).map_err(|error| error.to_string())?,
    )?)
}
