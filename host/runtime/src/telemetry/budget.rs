//! A rate limit.

use std::time::Instant;

/// A token bucket that holds one second's worth. It lets anything through while it is not empty,
/// and then owes the difference, so that no cost is too large ever to pass.
pub(super) struct Budget {
    per_second: f64,
    left: f64,
    updated: Instant,
}

impl Budget {
    pub fn new(per_second: u64, now: Instant) -> Self {
        Self { per_second: per_second as f64, left: per_second as f64, updated: now }
    }

    pub fn spend(&mut self, cost: usize, now: Instant) -> bool {
        let earned = now.saturating_duration_since(self.updated).as_secs_f64() * self.per_second;
        self.updated = self.updated.max(now);
        self.left = self.per_second.min(self.left + earned);
        let allowed = self.left > 0.0;
        if allowed {
            self.left -= cost as f64;
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_idle_hour_earns_one_second() {
        let start = Instant::now();
        let mut budget = Budget::new(1000, start);
        let later = start + Duration::from_secs(3600);
        assert_eq!((0..100).filter(|_| budget.spend(100, later)).count(), 10);
    }

    #[test]
    fn a_cost_above_the_rate_passes_and_is_paid_off() {
        let start = Instant::now();
        let mut budget = Budget::new(1000, start);
        assert!(budget.spend(3000, start));
        assert!(!budget.spend(1, start + Duration::from_millis(1900)));
        assert!(budget.spend(1, start + Duration::from_millis(2100)));
    }

    #[test]
    fn a_rate_of_zero_lets_nothing_through() {
        let start = Instant::now();
        assert!(!Budget::new(0, start).spend(0, start + Duration::from_secs(1)));
    }
}
