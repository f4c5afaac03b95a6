//! Tables that decode several slots of the standard weight format's unary codes at once, with no branch on the data.

/// The slots that one [`WeightStep`] decodes, and one [`RunStep`].
pub(super) const WEIGHT_STEP_SLOTS: usize = 6;
pub(super) const RUN_STEP_SLOTS: usize = 4;

/// What some slots of weights yield. From the lowest byte up: the quotients that end here, and then the start of the
/// next one. The top byte counts the bits of the former.
#[derive(Clone, Copy)]
pub(super) struct WeightStep(u64);

impl WeightStep {
    const ENDED_BITS_POSITION: u32 = 56;

    /// Each slot is worth its `first` bit plus, if that is set, the next `second` bit.
    /// A slot worth `goes_on` does not end its quotient.
    const fn new(first: usize, mut second: usize, goes_on: usize) -> WeightStep {
        let mut quotients = 0;
        let mut ended_bits = 0;
        let mut slot = 0;
        while slot < WEIGHT_STEP_SLOTS {
            let mut worth = first >> slot & 1;
            if worth == 1 {
                worth += second & 1;
                second >>= 1;
            }
            quotients += (worth as u64) << ended_bits;
            if worth != goes_on {
                ended_bits += 8;
            }
            slot += 1;
        }
        WeightStep(quotients | ended_bits << Self::ENDED_BITS_POSITION)
    }

    /// Given the `carry` from earlier slots: bytes that start with the quotients, how many those are, and the next carry.
    #[inline(always)]
    pub fn after(self, carry: u8) -> ([u8; 8], usize, u8) {
        let quotients = self.0 + u64::from(carry);
        let ended_bits = (self.0 >> Self::ENDED_BITS_POSITION) as u32;
        (quotients.to_le_bytes(), ended_bits as usize / 8, quotients.wrapping_shr(ended_bits) as u8)
    }
}

const PATTERNS: usize = 1 << WEIGHT_STEP_SLOTS;

/// By their first bits, and then by their second bits.
pub(super) struct WeightSteps([[WeightStep; PATTERNS]; PATTERNS]);

pub(super) static WEIGHT_STEPS: WeightSteps = WeightSteps::new(2);
pub(super) static TRUNCATED_STEPS: WeightSteps = WeightSteps::new(3);

/// For each pattern of first bits, how many second bits it has, and a mask for them.
static SECOND_BITS: [(u8, u8); PATTERNS] = {
    let mut table = [(0, 0); PATTERNS];
    let mut first = 0;
    while first < PATTERNS {
        table[first] = (first.count_ones() as u8, (1 << first.count_ones()) - 1);
        first += 1;
    }
    table
};

impl WeightSteps {
    const fn new(goes_on: usize) -> WeightSteps {
        let mut table = [[WeightStep(0); PATTERNS]; PATTERNS];
        let mut i = 0;
        while i < PATTERNS * PATTERNS {
            table[i / PATTERNS][i % PATTERNS] = WeightStep::new(i / PATTERNS, i % PATTERNS, goes_on);
            i += 1;
        }
        WeightSteps(table)
    }

    /// The step for the low bits of `first` and `second`, and how many bits of `second` it takes.
    #[inline(always)]
    pub fn find(&self, first: u64, second: u64) -> (WeightStep, usize) {
        let first = first as usize % PATTERNS;
        // Without the bits that do not count, the entries in use stay in the first-level cache.
        let (count, mask) = SECOND_BITS[first];
        (self.0[first][usize::from(second as u8 & mask) % PATTERNS], count.into())
    }
}

/// What some slots of zero runs yield. A run's quotient may be too large for a byte.
#[derive(Clone, Copy)]
pub(super) struct RunStep {
    /// The quotients that end here, without what earlier slots carried in.
    pub quotients: [u32; RUN_STEP_SLOTS],
    pub count: usize,
    /// What is carried into the next slot.
    carry: u32,
    /// All ones if no quotient ends here, so that the earlier carry still counts.
    keep: u32,
}

impl RunStep {
    /// A set bit adds one to the quotient, and a clear one ends it.
    const fn new(bits: usize) -> RunStep {
        let mut step = RunStep { quotients: [0; _], count: 0, carry: 0, keep: u32::MAX };
        let mut slot = 0;
        while slot < RUN_STEP_SLOTS {
            if bits >> slot & 1 == 1 {
                step.carry += 1;
            } else {
                step.quotients[step.count] = step.carry;
                step.count += 1;
                step.carry = 0;
                step.keep = 0;
            }
            slot += 1;
        }
        step
    }

    /// The step for the low bits of `bits`.
    #[inline(always)]
    pub fn find(bits: u64) -> &'static RunStep {
        static STEPS: [RunStep; 1 << RUN_STEP_SLOTS] = {
            let mut table = [RunStep::new(0); _];
            let mut bits = 0;
            while bits < table.len() {
                table[bits] = RunStep::new(bits);
                bits += 1;
            }
            table
        };
        &STEPS[bits as usize % STEPS.len()]
    }

    /// The carry after these slots, given the one before them.
    #[inline(always)]
    pub fn carry_after(&self, carry: u32) -> u32 {
        (carry & self.keep) + self.carry
    }
}
