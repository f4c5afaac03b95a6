//! Holds virtual time to real time while the guest waits for the network, so that its time-outs mean what they say.

use std::time::{Duration, Instant};

const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// It bounds how late a time limit or Ctrl-C is noticed.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pace {
    /// Both clocks when the guest last used the network.
    last: Option<(Duration, Instant)>,
    /// How far virtual time has run ahead since then.
    lead: Duration,
}

impl Pace {
    /// The guest has had its answer, or expects none.
    pub fn restart(&mut self, now: Duration) {
        *self = Self { last: Some((now, Instant::now())), lead: Duration::ZERO };
    }

    /// The guest has found nothing yet. Lets real time catch up.
    pub fn wait(&mut self, now: Duration) {
        if let Some((then, instant)) = self.last {
            self.lead = self.lead.saturating_add(now.saturating_sub(then)).saturating_sub(instant.elapsed());
        }
        if self.lead >= SHORTEST_WAIT {
            std::thread::sleep(std::mem::take(&mut self.lead).min(LONGEST_WAIT));
        }
        self.last = Some((now, Instant::now()));
    }
}
