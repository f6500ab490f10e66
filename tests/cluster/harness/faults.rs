//! Real ways to make the cluster or the disk fail. Each lasts until its guard is dropped.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::*;
use crate::support::control;

#[must_use]
pub struct Undo<'a>(Box<dyn FnMut() + 'a>);

impl<'a> Undo<'a> {
    pub fn new(undo: impl FnMut() + 'a) -> Self {
        Self(Box::new(undo))
    }
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Has the API server refuse agents a `CREATE`, `UPDATE` or `DELETE` of the site's volumes.
pub fn deny(site: &Site, operation: &str) -> Undo<'static> {
    const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";
    let name = site.fresh_name();
    let of_site = format!(
        "(object == null ? oldObject : object).spec.?storageClassName.orValue('') == '{}'",
        site.name
    );
    let by_agent = "request.userInfo.username == 'system:serviceaccount:kube-system:holdall'";
    let denied =
        format!("request.name == '{name}' || request.operation == '{operation}' && {by_agent}");
    let spec = json!({
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["*"],
            "resources": ["persistentvolumes"],
        }]},
        "matchConditions": [{"name": "site", "expression": of_site}],
        "validations": [{"expression": format!("!({denied})"), "reason": "Forbidden"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("policies", spec), ("policybindings", binding)] {
        let object = json!({"metadata": {"name": name}, "spec": spec});
        api().create(&format!("{GROUP}/validatingadmission{kind}"), &object);
    }

    // A policy takes a moment to apply. It also refuses this dry run, which shows when.
    let mut claim = objects::claim(&name, &site.name, &site.name);
    claim["metadata"]["uid"] = json!("none");
    let probe = merged(objects::volume(&claim, FOREIGN, "/none"), &objects::named(&name));
    eventually("the policy to apply", || {
        api().send("POST", &format!("{VOLUMES}?dryRun=All"), &probe).0 == 403
    });
    let binding = format!("{GROUP}/validatingadmissionpolicybindings/{name}");
    Undo::new(move || drop(api().send("DELETE", &binding, &Value::Null)))
}

/// Makes a file or directory in the site's pool unchangeable, even for root.
pub fn immutable<'a>(site: &'a Site, path: &Path) -> Undo<'a> {
    run(Command::new("chattr").arg("+i").arg(path));
    // By then it may have moved to the trash.
    Undo::new(|| drop(Command::new("chattr").args(["-Rf", "-i"]).arg(&site.pool.path).status()))
}

/// A part of the control plane that is away.
#[must_use]
pub struct Stopped(&'static str);

impl Stopped {
    /// Only for a test that holds [`Site::alone`].
    pub fn new(component: &'static str) -> Self {
        control("stop", component);
        Self(component)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        control("start", self.0);
        if self.0 == "apiserver" {
            // Left alone, it would sit out a backoff of up to a minute.
            drop(Self::new("controller-manager"));
        }
    }
}

/// A small ext4 file system under the site's pool. The site unmounts it in the end.
pub struct Disk {
    image: PathBuf,
    point: PathBuf,
}

impl Disk {
    pub fn mounted(site: &Site) -> Self {
        Self::of(site, 32)
    }

    pub fn of(site: &Site, mebibytes: u64) -> Self {
        Self::at(site, &site.pool.path, mebibytes)
    }

    /// The same at another place in the site's directory.
    pub fn at(site: &Site, point: &Path, mebibytes: u64) -> Self {
        let disk = Self { image: site.dir.join(site.fresh_name() + ".img"), point: point.into() };
        fs::create_dir_all(point).unwrap();
        crate::support::make_ext4(&disk.image, mebibytes, &[]);
        disk.mount();
        disk
    }

    pub fn mount(&self) {
        // With no timer, the journal is committed only when someone asks.
        let options = ["-o", "loop,errors=remount-ro,commit=600"];
        run(Command::new("mount").args(options).arg(&self.image).arg(&self.point));
    }

    pub fn move_to(&mut self, point: &Path) {
        self.unmount();
        self.point = point.into();
        self.mount();
    }

    /// Comes back with only what the kernel had sent to the device. Its users must be dead.
    pub fn cut_power(&self, site: &Site) {
        let copy = self.image.with_extension("copy");
        eventually("a copy that no write has torn", || {
            run(Command::new("cp").arg("--sparse=always").args([&self.image, &copy]));
            Command::new("cmp").arg("-s").args([&self.image, &copy]).status().unwrap().success()
        });
        site.unmount_all();
        fs::rename(copy, &self.image).unwrap();
        self.mount();
    }

    /// Turns read-only under its open files, as a worn card does.
    pub fn wear_out(&self) {
        let device = run(Command::new("findmnt").args(["-no", "SOURCE"]).arg(&self.point));
        let name = device.trim().strip_prefix("/dev/").unwrap();
        fs::write(format!("/sys/fs/ext4/{name}/trigger_fs_error"), "worn out").unwrap();
        eventually("the disk to refuse writes", || File::create(self.point.join("probe")).is_err());
    }

    pub fn remount(&self, mode: &str) {
        self.once_idle(Command::new("mount").args(["-o", &format!("remount,{mode}")]));
    }

    /// Never lazily, so this also shows that an agent at rest holds nothing open there.
    pub fn unmount(&self) {
        self.once_idle(&mut Command::new("umount"));
    }

    fn once_idle(&self, command: &mut Command) {
        command.arg(&self.point);
        within(Duration::from_secs(10), "the disk to be idle", || {
            command.output().unwrap().status.success().then_some(())
        });
    }
}
