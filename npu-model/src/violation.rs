//! A rule of the hardware that a stream breaks, though the model can still give the operation a meaning.

use std::fmt;

/// The class of a [`Violation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ViolationKind {
    /// A field holds a value that the operation may not have.
    Illegal,
    /// The operation uses a register or a table that the stream has not written.
    Unwritten,
    /// `BLOCKDEP` lets the operation read what the one before has yet to write.
    BlockDependency,
}

/// A rule that a stream breaks, and the first command that does. Its `Display` form is a complete message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The class of the rule.
    pub kind: ViolationKind,
    /// The command, such as `CONV`.
    pub command: &'static str,
    /// The command's offset in the stream, in bytes.
    pub offset: u32,
    /// The register at fault, such as `ACC_FORMAT`.
    pub field: &'static str,
    /// What is the matter with that register, in words that follow its name.
    pub fact: String,
    /// The rule in words.
    pub rule: &'static str,
    /// How many times the job broke the rule with this kind of command and this register.
    pub count: u64,
    /// Whether Arm's FVP is known to give wrong results for it. Otherwise what hardware does is not known.
    pub fails_on_fvp: bool,
    /// The first release of Vela that keeps the rule, if earlier ones are known to break it.
    pub mended_in: Option<&'static str>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Violation { command, offset, field, fact, rule, .. } = self;
        write!(f, "{command} at stream offset {offset:#x}: {field} {fact}, but {rule}")
    }
}
