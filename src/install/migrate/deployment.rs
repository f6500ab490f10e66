//! The container of an older provisioner, as its Deployment describes it.

use serde_json::Value;

use crate::model::{Dialect, Labels};

pub struct Deployment {
    pub dialect: Dialect,
    pub namespace: String,
    pub name: String,
    /// Options by their names with the dashes, and variables. One that comes from elsewhere is empty.
    pub settings: Labels,
    pod: Value,
    container: Value,
}

pub fn text<'a>(json: &'a Value, pointer: &str) -> &'a str {
    json.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn items<'a>(json: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    json.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

impl Deployment {
    pub fn all_in(json: &Value) -> Vec<Self> {
        let (namespace, name) = (text(json, "/metadata/namespace"), text(json, "/metadata/name"));
        let pod = json.pointer("/spec/template/spec").unwrap_or(&Value::Null);
        let one = |container: &Value| {
            let (settings, image) = (settings(container, namespace), text(container, "/image"));
            let dialect = if [image, text(container, "/command/0")]
                .iter()
                .any(|text| text.contains("local-path-provisioner"))
            {
                Dialect::LocalPath
            } else if ["nfs-subdir-external-provisioner", "nfs-client-provisioner"]
                .iter()
                .any(|known| image.contains(known))
                || ["PROVISIONER_NAME", "NFS_SERVER", "NFS_PATH"]
                    .iter()
                    .all(|name| settings.contains_key(*name))
            {
                Dialect::NfsSubdir
            } else {
                return None;
            };
            Some(Self {
                dialect,
                namespace: namespace.into(),
                name: name.into(),
                settings,
                pod: pod.clone(),
                container: container.clone(),
            })
        };
        items(pod, "/containers").filter_map(one).collect()
    }

    /// The first of these that is set.
    pub fn setting(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| {
            self.settings.get(*name).map(String::as_str).filter(|value| !value.is_empty())
        })
    }

    /// Says which settings are not among those that were `read`.
    pub fn left_over(&self, read: &[&str]) -> Option<String> {
        let unread: Vec<_> =
            self.settings.keys().map(String::as_str).filter(|name| !read.contains(name)).collect();
        (!unread.is_empty())
            .then(|| format!("{self}: holdall has no use for {}.", unread.join(", ")))
    }

    /// The volume that holds `path` in the container, and the path within that.
    pub fn volume_at<'a>(&'a self, path: &'a str) -> Option<(&'a Value, &'a str)> {
        let within = |mount: &'a Value| {
            let rest = std::path::Path::new(path)
                .strip_prefix(text(mount, "/mountPath"))
                .ok()?
                .to_str()?;
            let volume = items(&self.pod, "/volumes")
                .find(|volume| text(volume, "/name") == text(mount, "/name"))?;
            Some((volume, if rest.is_empty() { text(mount, "/subPath") } else { rest }))
        };
        items(&self.container, "/volumeMounts").find_map(within)
    }

    pub fn is_packaged_with_k3s(&self) -> bool {
        (&*self.namespace, &*self.name) == ("kube-system", "local-path-provisioner")
    }
}

impl std::fmt::Display for Deployment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Deployment {}/{}", self.namespace, self.name)
    }
}

fn settings(container: &Value, namespace: &str) -> Labels {
    let variable = |entry: &Value| {
        let is_namespace = text(entry, "/valueFrom/fieldRef/fieldPath") == "metadata.namespace";
        (
            text(entry, "/name").to_owned(),
            if is_namespace { namespace } else { text(entry, "/value") }.to_owned(),
        )
    };
    let mut settings: Labels = items(container, "/env").map(variable).collect();
    settings.extend(items(container, "/envFrom").map(|_| ("envFrom".to_owned(), String::new())));
    let mut words = items(container, "/command")
        .chain(items(container, "/args"))
        .filter_map(Value::as_str)
        .peekable();
    while let Some(word) = words.next() {
        // Go takes one dash or two.
        let Some(option) = word.strip_prefix('-').map(|rest| rest.trim_start_matches('-')) else {
            continue;
        };
        let (name, value) = option.split_once('=').unwrap_or_else(|| {
            (option, words.next_if(|next| !next.starts_with('-')).unwrap_or_default())
        });
        let value = value
            .strip_prefix("$(")
            .and_then(|rest| settings.get(rest.strip_suffix(')')?))
            .map_or(value, String::as_str);
        settings.insert(format!("--{name}"), value.to_owned());
    }
    settings
}
