//! Kills and power cuts at random moments, while claims come and go.

use std::collections::VecDeque;
use std::thread::sleep;

use super::*;

/// Claims, oldest first, each with the directory in which its data has been synced.
#[derive(Default)]
struct Churn(VecDeque<(Claim, Option<PathBuf>)>);

impl Churn {
    /// Writes into the volumes that are new. Each must have been there when its PV was.
    fn write(&mut self) {
        for (claim, path) in self.0.iter_mut().filter(|(_, path)| path.is_none()) {
            let Some(volume) = claim.volume() else { continue };
            let mut file = File::create_new(volume.path.join("data")).unwrap();
            file.write_all(claim.name().as_bytes()).and_then(|()| file.sync_all()).unwrap();
            File::open(&volume.path).unwrap().sync_all().unwrap();
            *path = Some(volume.path);
        }
    }

    fn turn(&mut self, new: Claim) {
        self.0.push_back((new, None));
        if self.0.len() > 5 {
            // Now and then one that is still being made.
            self.0.remove(fastrand::usize(..self.0.len())).unwrap().0.delete();
        }
    }

    /// Returns how many volumes are published.
    fn check(&self) -> usize {
        for (claim, path) in &self.0 {
            if let Some(path) = path {
                assert_eq!(fs::read_to_string(path.join("data")).unwrap(), claim.name());
            }
        }
        self.published().iter().inspect(|path| assert!(path.is_dir(), "{}", path.display())).count()
    }

    fn published(&self) -> Vec<PathBuf> {
        self.0.iter().filter_map(|(claim, _)| Some(claim.volume()?.path)).collect()
    }

    fn finish(mut self, site: &Site, agent: &Agent, pool: &Pool) {
        eventually("every claim to be served and every other volume to go", || {
            [self.published().len(), site.volumes().len(), pool.directories().len()]
                == [self.0.len(); 3]
        });
        self.write();
        self.check();
        self.0.iter().for_each(|(claim, _)| claim.delete());
        eventually("every volume to go", || site.volumes().is_empty());
        pool.assert_empties();
        eventually("no orphan to be left", || listed(agent, "orphans").is_empty());
    }
}

/// Mostly short, and sometimes long enough for a slow machine to finish.
fn pause() {
    sleep(Duration::from_micros(fastrand::u64(..1000 << fastrand::u8(2..9))));
}

fn kill_under_churn(kills: usize) {
    let site = Site::new();
    let (mut agent, mut churn, mut checks) = (site.agent(), Churn::default(), 0);
    for _ in 0..kills {
        agent.spawn();
        if fastrand::u8(..5) > 0 {
            agent.answers("/readyz", 200);
        }
        churn.turn(site.claim());
        pause();
        agent.kill();
        churn.write();
        checks += churn.check();
    }
    agent.start();
    churn.finish(&site, &agent, &site.pool);
    eprintln!("{kills} kills, {checks} checks of a published volume");
}

#[test]
fn kills_under_churn_lose_and_leak_nothing() {
    kill_under_churn(15);
}

#[test]
#[ignore = "slow: starts the agent 200 times"]
fn two_hundred_kills_under_churn_lose_and_leak_nothing() {
    kill_under_churn(200);
}

fn cut_power_under_churn(cuts: usize) {
    let site = Site::new();
    let card = site.dir.join("card");
    let disk = Disk::at(&site, &card, 192);
    let pool = Pool::new(card.join("pool"));
    let mut agent = Agent::new(&site.name).pool(&site.name, &pool.path);
    move_state(&agent, &card.join("state"));
    run(Command::new("sync").arg("-f").arg(&card));
    agent.start();
    let (mut churn, mut checks, mut losses) = (Churn::default(), 0, 0);
    let image = of_class(&site.class(&enforced()));
    let Volume { claim: writer, path: journal, .. } = image_claim(&site).bound();
    for cut in 0..cuts {
        // First, since a sync of ours would also save what the agent has forgotten to sync.
        churn.write();
        let mut file = File::create_new(journal.join(cut.to_string())).unwrap();
        file.write_all(b"synced").and_then(|()| file.sync_all()).unwrap();
        File::open(&journal).unwrap().sync_all().unwrap();
        drop(file);

        let claim = if cut % 3 == 2 { site.claim_with(&[&image]) } else { site.claim() };
        if cut % 2 == 0 {
            // The worst moment: its PV has only just appeared.
            within(PATIENCE, "a volume", || claim.volume());
            churn.turn(claim);
        } else {
            churn.turn(claim);
            pause();
        }
        agent.kill();
        let unsynced = card.join(format!("unsynced-{cut}"));
        fs::write(&unsynced, "unsynced").unwrap();
        disk.cut_power(&site);
        losses += usize::from(fs::read(unsynced).ok().is_none_or(|data| data.is_empty()));

        // A plain directory must be there before any agent is.
        let (published, plain) = (churn.published(), pool.path.join("volumes"));
        for path in published.iter().filter(|path| path.parent() == Some(&plain)) {
            assert!(path.is_dir(), "cut {cut} lost {}", path.display());
        }
        agent.start();
        eventually("the images to be mounted", || {
            published.iter().chain([&journal]).all(|path| path.exists())
        });
        checks += churn.check() + 1;
        for earlier in 0..=cut {
            assert_eq!(fs::read(journal.join(earlier.to_string())).unwrap(), b"synced");
        }
    }
    assert!(losses > 0, "the cuts lose nothing, so they show nothing");
    writer.delete();
    churn.finish(&site, &agent, &pool);
    eprintln!("{cuts} cuts, {checks} checks of a published volume, {losses} unsynced files lost");
}

#[test]
fn power_cuts_lose_no_published_volume_and_no_synced_data() {
    cut_power_under_churn(4);
}

#[test]
#[ignore = "slow: copies a disk 50 times"]
fn fifty_power_cuts_lose_no_published_volume_and_no_synced_data() {
    cut_power_under_churn(50);
}
