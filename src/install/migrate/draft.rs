//! The config as it is being put together.

use std::collections::BTreeMap;
use std::fmt::Write;

use toml::{Table, Value};

use crate::model::{Class, Dialect, Labels, Provisioner, Selector, Source};

#[derive(Default)]
pub struct Draft {
    pub pools: Vec<(String, Pool)>,
    pub provisioners: BTreeMap<String, Provisioner>,
    pub classes: Vec<Class>,
    pub risks: Vec<String>,
}

#[derive(PartialEq, Eq)]
pub struct Pool {
    pub root: Source,
    pub nodes: Selector,
    pub is_shared: bool,
    pub is_retiring: bool,
    pub mount_options: Vec<String>,
}

impl Pool {
    pub fn at(root: Source) -> Self {
        Self {
            root,
            nodes: Selector::default(),
            is_shared: false,
            is_retiring: false,
            mount_options: Vec::new(),
        }
    }

    fn table(&self) -> Table {
        let is_local = self.root.local_path().is_some();
        table([
            (if is_local { "path" } else { "nfs" }, Some(self.root.to_string().into())),
            ("create", (is_local && !self.is_shared && !self.is_retiring).then_some(true.into())),
            ("shared", (is_local && self.is_shared).then_some(true.into())),
            ("nodes", (!self.nodes.0.is_empty()).then(|| self.nodes.to_string().into())),
            ("accept_new", self.is_retiring.then_some(false.into())),
            ("mount_options", list(&self.mount_options)),
        ])
    }
}

impl Draft {
    /// The pool's name, unless it cannot stand beside those there are.
    pub fn add_pool(&mut self, pool: Pool) -> Option<String> {
        let nests = |other: &Pool| {
            pool.root.beneath(&other.root).or(other.root.beneath(&pool.root)).is_some()
        };
        if let Some((name, _)) = self.pools.iter().find(|(_, other)| nests(other)) {
            self.risks.push(format!("{} is left out, since it lies inside pool {name} or around it. Its classes get no volumes there.", pool.root));
            return None;
        }
        if let Some((name, same)) =
            self.pools.iter().find(|(_, other)| other.root.is_at(&pool.root))
        {
            if *same != pool {
                self.risks.push(format!("{} is used with different nodes or options, and pool {name} has only the first of those.", pool.root));
            }
            return Some(name.clone());
        }
        let stem = if pool.root.local_path().is_some() { "local-path" } else { "nfs" };
        let name = match self.pools.iter().filter(|(name, _)| name.starts_with(stem)).count() {
            0 => stem.to_owned(),
            earlier => format!("{stem}-{}", earlier + 1),
        };
        self.pools.push((name.clone(), pool));
        Some(name)
    }

    pub fn render(&self, steps: &[String]) -> String {
        let mut text = "# holdall's config in place of the provisioners in this cluster. Nothing has been changed.\n#\n# Risks:\n".to_owned();
        // Escaped, since a line break in a name would end the comment.
        let plain = |line: &String| line.replace(char::is_control, "\u{fffd}");
        self.risks.iter().for_each(|risk| _ = writeln!(text, "#  - {}", plain(risk)));
        text += "#\n# Steps:\n";
        (1..)
            .zip(steps)
            .for_each(|(number, step)| _ = writeln!(text, "#  {number}. {}", plain(step)));
        let named = |tables: Vec<(&String, Table)>| {
            Some(Value::Table(
                tables.into_iter().map(|(name, table)| (name.clone(), table.into())).collect(),
            ))
        };
        let file = table([
            ("cluster", Some(Table::new().into())),
            ("pools", named(self.pools.iter().map(|(name, pool)| (name, pool.table())).collect())),
            (
                "provisioners",
                named(
                    self.provisioners.iter().map(|(name, old)| (name, provisioner(old))).collect(),
                ),
            ),
            (
                "classes",
                named(self.classes.iter().map(|one| (&one.meta.name, class(one))).collect()),
            ),
        ]);
        format!("{text}\n{file}")
    }
}

fn table<const N: usize>(entries: [(&str, Option<Value>); N]) -> Table {
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

fn list(items: &[String]) -> Option<Value> {
    (!items.is_empty()).then(|| items.to_vec().into())
}

fn map(entries: &Labels) -> Option<Value> {
    (!entries.is_empty()).then(|| entries.clone().into())
}

fn provisioner(old: &Provisioner) -> Table {
    table([
        (
            "dialect",
            Some(
                if old.dialect == Dialect::LocalPath { "local-path" } else { "nfs-subdir" }.into(),
            ),
        ),
        ("pools", Some(old.pools.clone().into())),
        ("hold_deletes", old.hold_deletes.then_some(true.into())),
        ("class_pools", (!old.class_pools.is_empty()).then(|| old.class_pools.clone().into())),
    ])
}

fn class(class: &Class) -> Table {
    table([
        ("provisioner", Some(class.provisioner.clone().into())),
        ("reclaim_policy", Some(class.policy.to_string().into())),
        ("binding_mode", Some(class.binding_mode.to_string().into())),
        ("allow_expansion", Some(class.allow_expansion.into())),
        ("mount_options", list(&class.mount_options)),
        ("parameters", map(&class.parameters)),
        ("annotations", map(&class.meta.annotations)),
    ])
}
