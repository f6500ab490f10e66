//! Delays that grow with each failure, up to a cap.

use std::time::Duration;

/// `first`, doubled for each failure after the first, less up to a quarter so that agents drift apart.
pub fn delay(
    first: Duration,
    cap: Duration,
    failures: u32,
    random: &mut fastrand::Rng,
) -> Duration {
    let full = first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(cap);
    full * random.u32(75..=100) / 100
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_cap_and_never_overflows() {
        let mut random = fastrand::Rng::with_seed(1);
        for (failures, most) in [(1, 100), (2, 200), (4, 800), (5, 1000), (u32::MAX, 1000)] {
            let delay =
                delay(Duration::from_millis(100), Duration::from_secs(1), failures, &mut random);
            assert!((most * 3 / 4..=most).contains(&delay.as_millis()), "{failures}: {delay:?}");
        }
    }
}
