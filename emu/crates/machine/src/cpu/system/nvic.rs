//! Which exceptions are enabled, pending and active, and which of them comes first.

use serde::{Deserialize, Serialize};

use super::bank::{Banked, Security};
use crate::{BadState, ensure};

/// Exception numbers.
pub mod number {
    pub const NMI: u16 = 2;
    pub const HARD_FAULT: u16 = 3;
    pub const MEM_MANAGE: u16 = 4;
    pub const BUS_FAULT: u16 = 5;
    pub const USAGE_FAULT: u16 = 6;
    pub const SECURE_FAULT: u16 = 7;
    pub const SVCALL: u16 = 11;
    pub const DEBUG_MONITOR: u16 = 12;
    pub const PENDSV: u16 = 14;
    pub const SYSTICK: u16 = 15;
    pub const FIRST_IRQ: u16 = 16;
}
use number::*;

const MAX_IRQS: u16 = 480;
/// Two for each system exception and one for each IRQ.
const SLOTS: usize = 2 * FIRST_IRQ as usize + MAX_IRQS as usize;
/// The priority of Thread mode, which every exception pre-empts.
const BASE_PRIORITY: i16 = 256;

/// An exception number with, where it is banked, its bank. The order is the one that breaks a tie of priorities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exception(u16);

impl Exception {
    /// `bank` matters only to a banked exception. `number` is below 496.
    #[inline]
    pub fn new(number: u16, bank: Security) -> Self {
        match number {
            FIRST_IRQ.. => Self(number + FIRST_IRQ),
            _ if Self::is_banked(number) => Self(2 * number + bank as u16),
            _ => Self(2 * number),
        }
    }

    fn is_banked(number: u16) -> bool {
        matches!(number, HARD_FAULT | MEM_MANAGE | USAGE_FAULT | SVCALL | PENDSV | SYSTICK)
    }

    pub fn number(self) -> u16 {
        if self.0 < 2 * FIRST_IRQ { self.0 / 2 } else { self.0 - FIRST_IRQ }
    }

    fn slot(self) -> usize {
        usize::from(self.0) % SLOTS
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(transparent)]
struct Set {
    words: [u64; SLOTS / 64],
}

impl Set {
    #[inline]
    fn contains(&self, exception: Exception) -> bool {
        self.words[exception.slot() / 64] >> (exception.slot() % 64) & 1 == 1
    }

    /// Returns whether that changed anything.
    #[inline]
    fn assign(&mut self, exception: Exception, member: bool) -> bool {
        let word = &mut self.words[exception.slot() / 64];
        let bit = 1 << (exception.slot() % 64);
        let changed = (*word & bit != 0) != member;
        if changed {
            *word ^= bit;
        }
        changed
    }
}

/// The bits of AIRCR that bear on priorities.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct PriorityControl {
    /// PRIGROUP.
    pub grouping: Banked<u8>,
    /// PRIS: Non-secure priorities are squeezed into the less urgent half.
    pub secure_first: bool,
    /// BFHFNMINS: BusFault and NMI are Non-secure, and there is a Non-secure HardFault.
    pub non_secure_faults: bool,
}

#[derive(Clone)]
pub struct Nvic {
    /// The exception of the highest priority that is pending and enabled.
    next: Option<Exception>,
    /// Whether there is one, for compiled code.
    pub has_next: bool,
    /// The highest group priority among the active exceptions.
    active_priority: i16,
    /// The event register of WFE.
    pub event: bool,
    /// SCR.SEVONPEND.
    pub event_on_pending: Banked<bool>,
    policy: PriorityControl,
    irq_count: u16,
    /// The bits of a priority that exist.
    pub priority_mask: u8,
    enabled: Set,
    pending: Set,
    active: Set,
    non_secure: Set,
    high_lines: Set,
    priorities: [u8; SLOTS],
    /// The group priority above the subpriority.
    ranks: [i32; SLOTS],
}

/// Sets and priorities are in the order of [`Exception`].
#[derive(Clone, Serialize, Deserialize)]
pub struct NvicState {
    event: bool,
    event_on_pending: Banked<bool>,
    policy: PriorityControl,
    enabled: Set,
    pending: Set,
    active: Set,
    non_secure: Set,
    high_lines: Set,
    #[serde(with = "serde_bytes")]
    priorities: [u8; SLOTS],
}

impl Nvic {
    pub fn new(irq_count: u16, priority_bits: u8) -> Self {
        let mut nvic = Self {
            next: None,
            has_next: false,
            active_priority: BASE_PRIORITY,
            event: false,
            event_on_pending: Banked::default(),
            policy: PriorityControl::default(),
            irq_count: irq_count.min(MAX_IRQS),
            priority_mask: (0xFF00u16 >> priority_bits.min(8)) as u8,
            enabled: Set::default(),
            pending: Set::default(),
            active: Set::default(),
            non_secure: Set::default(),
            high_lines: Set::default(),
            priorities: [0; SLOTS],
            ranks: [0; SLOTS],
        };
        for number in (0..FIRST_IRQ).filter(|number| Exception::is_banked(*number)) {
            nvic.non_secure.assign(Exception::new(number, Security::NonSecure), true);
        }
        for number in [NMI, HARD_FAULT, SVCALL, DEBUG_MONITOR, PENDSV, SYSTICK] {
            for bank in Security::BOTH {
                nvic.enabled.assign(Exception::new(number, bank), true);
            }
        }
        nvic.set_policy(PriorityControl::default());
        nvic
    }

    pub fn save(&self) -> NvicState {
        let Self {
            event, event_on_pending, policy, enabled, pending, active, non_secure, high_lines, priorities, ..
        } = *self;
        NvicState { event, event_on_pending, policy, enabled, pending, active, non_secure, high_lines, priorities }
    }

    pub fn load(&mut self, saved: &NvicState) -> Result<(), BadState> {
        let NvicState { event, event_on_pending, policy, enabled, pending, active, non_secure, high_lines, priorities } =
            *saved;
        ensure(Security::BOTH.iter().all(|&bank| policy.grouping[bank] < 8), "AIRCR.PRIGROUP")?;
        let mut absent = (2 * FIRST_IRQ + self.irq_count..SLOTS as u16).map(Exception);
        ensure(!absent.any(|irq| pending.contains(irq) || active.contains(irq)), "the state of an interrupt")?;
        *self = Self { event, event_on_pending, enabled, pending, active, non_secure, high_lines, priorities, ..*self };
        // This works out the ranks, and what is next.
        self.set_policy(policy);
        Ok(())
    }

    /// The lines belong to the devices, so a reset of the core leaves them as they are.
    pub fn keep_lines_of(&mut self, old: &Self) {
        self.high_lines = old.high_lines;
    }

    pub fn irq_count(&self) -> u16 {
        self.irq_count
    }

    pub fn irq(&self, irq: u32) -> Option<Exception> {
        (irq < self.irq_count.into()).then(|| Exception::new(FIRST_IRQ + irq as u16, Security::Secure))
    }

    #[inline]
    pub fn next(&self) -> Option<Exception> {
        self.next
    }

    #[inline]
    pub fn active_priority(&self) -> i16 {
        self.active_priority
    }

    #[inline]
    pub fn group_priority(&self, exception: Exception) -> i16 {
        (self.ranks[exception.slot()] >> 8) as i16
    }

    /// The group priority that a priority field of `bank` stands for.
    #[inline]
    pub fn group_of(&self, priority: u8, bank: Security) -> i16 {
        let group = i16::from(priority) & (!1 << self.policy.grouping[bank]);
        if self.policy.secure_first && !bank.is_secure() { 0x80 + group / 2 } else { group }
    }

    #[inline]
    pub fn target(&self, exception: Exception) -> Security {
        Security::secure_if(!self.non_secure.contains(exception))
    }

    pub fn set_target(&mut self, exception: Exception, target: Security) {
        self.non_secure.assign(exception, !target.is_secure());
        self.set_priority(exception, self.priority(exception));
    }

    /// The HardFault that a fault of the `origin` state escalates to.
    pub fn hard_fault(&self, origin: Security) -> Exception {
        Exception::new(HARD_FAULT, if self.policy.non_secure_faults { origin } else { Security::Secure })
    }

    #[inline]
    pub fn policy(&self) -> PriorityControl {
        self.policy
    }

    pub fn set_policy(&mut self, policy: PriorityControl) {
        self.policy = policy;
        for number in [NMI, BUS_FAULT] {
            self.non_secure.assign(Exception::new(number, Security::Secure), policy.non_secure_faults);
        }
        for slot in 0..2 * FIRST_IRQ + self.irq_count {
            self.rank(Exception(slot));
        }
        self.choose_next();
        self.find_active_priority();
    }

    pub fn priority(&self, exception: Exception) -> u8 {
        self.priorities[exception.slot()]
    }

    pub fn set_priority(&mut self, exception: Exception, priority: u8) {
        self.priorities[exception.slot()] = priority & self.priority_mask;
        self.rank(exception);
        self.choose_next();
        self.find_active_priority();
    }

    fn rank(&mut self, exception: Exception) {
        let priority = self.priority(exception);
        let bank = self.target(exception);
        let group = match exception.number() {
            NMI => -2,
            HARD_FAULT if bank.is_secure() && self.policy.non_secure_faults => -3,
            HARD_FAULT => -1,
            _ => self.group_of(priority, bank),
        };
        let subpriority = i32::from(priority) & !(!1 << self.policy.grouping[bank]);
        self.ranks[exception.slot()] = i32::from(group) << 8 | subpriority;
    }

    pub fn is_enabled(&self, exception: Exception) -> bool {
        self.enabled.contains(exception)
    }

    pub fn set_enabled(&mut self, exception: Exception, enabled: bool) {
        self.enabled.assign(exception, enabled);
        self.sample_line(exception);
        self.choose_next();
    }

    #[inline]
    pub fn is_pending(&self, exception: Exception) -> bool {
        self.pending.contains(exception)
    }

    pub fn any_irq_is_pending(&self) -> bool {
        self.pending.words[0] >> (2 * FIRST_IRQ) != 0 || self.pending.words[1..].iter().any(|word| *word != 0)
    }

    pub fn set_pending(&mut self, exception: Exception, pending: bool) {
        if (!pending && self.line_asserts(exception)) || !self.pending.assign(exception, pending) {
            return;
        }
        self.event |= pending && self.event_on_pending[self.target(exception)];
        self.choose_next();
    }

    #[inline]
    pub fn is_active(&self, exception: Exception) -> bool {
        self.active.contains(exception)
    }

    pub fn active_count(&self) -> u32 {
        self.active.words.iter().map(|word| word.count_ones()).sum()
    }

    pub fn set_active(&mut self, exception: Exception, active: bool) {
        self.active.assign(exception, active);
        self.find_active_priority();
        self.sample_line(exception);
    }

    /// The core has taken `exception`.
    pub fn activate(&mut self, exception: Exception) {
        self.pending.assign(exception, false);
        self.active.assign(exception, true);
        self.active_priority = self.active_priority.min(self.group_priority(exception));
        self.choose_next();
    }

    /// A rising edge makes an interrupt pending. So does a high level once its handler has returned.
    pub fn set_line(&mut self, number: u16, level: bool) {
        if number == NMI && level {
            self.set_pending(Exception::new(NMI, Security::Secure), true);
        } else if let Some(irq) = number.checked_sub(FIRST_IRQ).and_then(|irq| self.irq(irq.into()))
            && self.high_lines.assign(irq, level)
            && level
        {
            self.set_pending(irq, true);
        }
    }

    pub fn is_line_high(&self, exception: Exception) -> bool {
        self.high_lines.contains(exception)
    }

    fn line_asserts(&self, exception: Exception) -> bool {
        self.high_lines.contains(exception) && !self.active.contains(exception)
    }

    fn sample_line(&mut self, exception: Exception) {
        if self.line_asserts(exception) {
            self.set_pending(exception, true);
        }
    }

    /// The member of the highest priority. It visits members only.
    #[inline]
    fn first_of(&self, words: [u64; SLOTS / 64]) -> Option<Exception> {
        // Nearly always the answer is none, or lies among the system exceptions and the first IRQs.
        let used = if words[1..].iter().fold(0, |any, word| any | word) == 0 { 1 } else { words.len() };
        let mut first = None;
        let mut first_rank = i32::MAX;
        for (index, mut word) in words.into_iter().enumerate().take(used) {
            while word != 0 {
                let exception = Exception(index as u16 * 64 + word.trailing_zeros() as u16);
                if self.ranks[exception.slot()] < first_rank {
                    first = Some(exception);
                    first_rank = self.ranks[exception.slot()];
                }
                word &= word - 1;
            }
        }
        first
    }

    fn choose_next(&mut self) {
        self.next = self.first_of(std::array::from_fn(|index| self.pending.words[index] & self.enabled.words[index]));
        self.has_next = self.next.is_some();
    }

    fn find_active_priority(&mut self) {
        self.active_priority =
            self.first_of(self.active.words).map_or(BASE_PRIORITY, |first| self.group_priority(first));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_pending(priorities: &[(u32, u8)]) -> Nvic {
        let mut nvic = Nvic::new(232, 8);
        for &(irq, priority) in priorities {
            let irq = nvic.irq(irq).unwrap();
            nvic.set_priority(irq, priority);
            nvic.set_enabled(irq, true);
            nvic.set_pending(irq, true);
        }
        nvic
    }

    #[test]
    fn priority_comes_before_subpriority_and_that_before_number() {
        let mut nvic = with_pending(&[(3, 0x41), (200, 0x40), (100, 0x40), (231, 0x20)]);
        let order = std::iter::from_fn(|| nvic.next().inspect(|next| nvic.activate(*next)));
        assert_eq!(order.map(|next| next.number() - FIRST_IRQ).collect::<Vec<_>>(), [231, 100, 200, 3]);
    }

    #[test]
    fn a_line_that_stays_high_is_pending_again_after_its_handler() {
        let mut nvic = Nvic::new(232, 3);
        let irq = nvic.irq(56).unwrap();
        nvic.set_line(irq.number(), true);
        nvic.set_pending(irq, false);
        assert!(nvic.is_pending(irq));
        nvic.activate(irq);
        assert!(!nvic.is_pending(irq));
        nvic.set_active(irq, false);
        assert!(nvic.is_pending(irq));
    }
}
