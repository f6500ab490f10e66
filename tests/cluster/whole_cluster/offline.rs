//! The commands while the API server is away.

use crate::commands::{failed_checks, holdall, read_everything, served};
use crate::harness::*;

#[test]
fn reading_works_without_the_api_server_and_says_how_old_the_answer_is() {
    let site = Site::alone();
    let mut agent = site.agent().started();
    let (claim, volume) = served(&site);
    let _away = Stopped::new("apiserver");
    agent.answers("/readyz", 503);
    for is_running in [true, false] {
        let warnings = read_everything(&site, &agent, &claim, &volume);
        assert!(
            warnings.contains("from the cache and is ") && warnings.contains("s old"),
            "{warnings}"
        );
        assert!(failed_checks(&agent).contains(&"api".to_owned()));
        if is_running {
            agent.stop();
        }
    }
}

#[test]
fn a_killed_agent_leaves_its_own_volumes_in_the_cache() {
    let site = Site::alone();
    let mut agent = site.agent().started();
    let (claim, _) = served(&site);
    // It syncs half a second after the last change.
    std::thread::sleep(std::time::Duration::from_secs(5));
    agent.kill();
    let _away = Stopped::new("apiserver");
    assert!(holdall(&agent, &format!("path {} -n {}", claim.name(), site.name)).status.success());
}
