//! An exception's frame must be unstacked as it was stacked: with floating-point state, or without.

use emu_machine::cpu::system::{ActiveException, ExcReturn};
use rustc_hash::FxHashMap;

use super::{Occasion, Origin};

#[derive(Clone, Copy)]
pub struct Mismatch {
    pub when: Occasion,
    pub frame: u32,
    pub unstacks_fp: bool,
    /// Software has made the frame, as for a new thread.
    pub is_made_up: bool,
}

#[derive(Default)]
pub struct FrameTypes {
    /// By address, whether the frame that the core last stacked there has floating-point state.
    has_fp: FxHashMap<u32, bool>,
    /// The entry of the running handler, which gave it its EXC_RETURN, and the frame that this describes.
    entry: Option<(Occasion, u32)>,
    pub first_mismatch: Option<Mismatch>,
}

impl FrameTypes {
    pub fn enter(&mut self, when: Occasion, active: &ActiveException, is_new_frame: bool) {
        self.entry = Some((when, active.frame));
        if is_new_frame {
            self.has_fp.insert(active.frame, !active.exc_return.has(ExcReturn::NO_FP));
        }
    }

    /// `origin` is that of `exc_return`. `is_the_cores` says that the frame is one that an entry has stacked.
    pub fn leave(&mut self, when: Occasion, exc_return: ExcReturn, origin: &Origin, frame: u32, is_the_cores: bool) {
        let unstacks_fp = !exc_return.has(ExcReturn::NO_FP);
        let is_for_another_frame = self.entry.is_some_and(|(entry, own)| {
            own != frame
                && matches!(origin, Origin::Computed(made) if (made.at, made.moment) == (entry.at, entry.moment))
        });
        let is_wrong = match self.has_fp.get(&frame).filter(|_| is_the_cores) {
            Some(&has_fp) => has_fp != unstacks_fp,
            None => !is_the_cores && unstacks_fp && is_for_another_frame,
        };
        if is_wrong {
            self.first_mismatch.get_or_insert(Mismatch { when, frame, unstacks_fp, is_made_up: !is_the_cores });
        }
    }
}
