//! What a process costs its node, as the kernel counts it.

use std::fs;
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// What follows `key:` in a file under `/proc`.
pub fn proc_field(file: &str, key: &str) -> Option<String> {
    let content = fs::read_to_string(format!("/proc/{file}")).ok()?;
    let mut fields = content.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
}

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    fn number(self, file: &str, key: &str) -> f64 {
        let field = proc_field(&format!("{}/{file}", self.0), key).unwrap();
        field.trim_end_matches(" kB").parse().unwrap()
    }

    pub fn resident_mib(self) -> f64 {
        self.number("status", "VmRSS") / 1024.0
    }

    /// The part that the kernel cannot drop and read again.
    pub fn anonymous_mib(self) -> f64 {
        self.number("status", "RssAnon") / 1024.0
    }

    pub fn peak_mib(self) -> f64 {
        self.number("status", "VmHWM") / 1024.0
    }

    pub fn written_kib(self) -> f64 {
        self.number("io", "write_bytes") / 1024.0
    }

    pub fn cpu(self) -> Duration {
        let clock = clock_getcpuclockid(Pid::from_raw(self.0.cast_signed())).unwrap();
        clock.now().unwrap().into()
    }

    pub fn forget_peak(self) {
        fs::write(format!("/proc/{}/clear_refs", self.0), "5").unwrap();
    }
}
