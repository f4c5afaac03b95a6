//! What decoded and compiled code is specialised on.

/// The protection context and the rarer modes. It changes only at the end of a block or of a slice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variant(u8);

impl Variant {
    pub const COUNT: usize = 32;
    const CONTEXT: u8 = 7;
    const TRAPS_UNALIGNED: u8 = 1 << 3;
    const CHECKS_BRANCH_TARGETS: u8 = 1 << 4;

    #[inline(always)]
    pub fn new(context: u8, traps_unaligned: bool, checks_branch_targets: bool) -> Self {
        let unaligned = if traps_unaligned { Self::TRAPS_UNALIGNED } else { 0 };
        let targets = if checks_branch_targets { Self::CHECKS_BRANCH_TARGETS } else { 0 };
        Self(context & Self::CONTEXT | unaligned | targets)
    }

    #[inline(always)]
    pub(super) fn from_index(index: usize) -> Self {
        Self((index % Self::COUNT) as u8)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        usize::from(self.0) % Self::COUNT
    }

    #[inline(always)]
    pub fn context(self) -> u8 {
        self.0 & Self::CONTEXT
    }

    /// CCR.UNALIGN_TRP.
    #[inline(always)]
    pub fn traps_unaligned(self) -> bool {
        self.0 & Self::TRAPS_UNALIGNED != 0
    }

    /// Branch target identification is on.
    #[inline(always)]
    pub fn checks_branch_targets(self) -> bool {
        self.0 & Self::CHECKS_BRANCH_TARGETS != 0
    }
}
