//! PRIMASK and BASEPRI, which an RTOS changes around everything that it does. Privileged code that unmasks nothing
//! that is pending needs no routine.

use std::mem::offset_of;

use emu_isa::SystemOp;

use super::record::{Recorder, Word};
use super::steps::{Field, Relation, Step};
use crate::cpu::Cpu;
use crate::cpu::exec::micro::{Binary, Compare, Micro};
use crate::cpu::system::{MaskOffsets, sysm};

impl Recorder<'_> {
    /// Returns false, having recorded nothing, if the instruction needs a routine.
    pub(super) fn record_mask_access(&mut self, op: SystemOp) -> bool {
        let offsets = MaskOffsets::of_context(self.source.variant.context());
        match op {
            SystemOp::ReadSpecial { d, sysm: name @ (sysm::PRIMASK | sysm::BASEPRI) } => {
                self.require_privilege();
                let value = self.state_byte(if name == sysm::PRIMASK { offsets.primask } else { offsets.basepri });
                self.set_reg(d, value);
            }
            SystemOp::ChangeMasks { disable, primask: true, faultmask: false } => {
                self.require_privilege();
                if !disable {
                    self.require_nothing_pending(&offsets);
                }
                self.set_field(Field::Byte(offsets.primask), Word::constant(disable.into()));
            }
            SystemOp::WriteSpecial { n, sysm: sysm::PRIMASK, .. } => {
                self.require_privilege();
                self.require_nothing_pending(&offsets);
                let value = self.reg(n);
                let value = self.with(Binary::And, value, 1);
                self.set_field(Field::Byte(offsets.primask), value);
            }
            SystemOp::WriteSpecial { n, sysm: name @ (sysm::BASEPRI | sysm::BASEPRI_MAX), .. } => {
                self.require_privilege();
                if name == sysm::BASEPRI {
                    self.require_nothing_pending(&offsets);
                }
                let (value, implemented) = (self.reg(n), self.state_byte(offsets.priority_mask));
                let mut value = self.binary(Binary::And, value, implemented);
                if name == sysm::BASEPRI_MAX {
                    // Less one, zero is the weakest mask of all.
                    let old = self.state_byte(offsets.basepri);
                    let masks_more = self.compare(Compare::Below, value.plus(u32::MAX), old.plus(u32::MAX));
                    value = self.select(masks_more, value, old);
                }
                self.set_field(Field::Byte(offsets.basepri), value);
            }
            _ => return false,
        }
        true
    }

    fn state_byte(&mut self, offset: usize) -> Word {
        self.word(Step::Field(Field::Byte(offset)))
    }

    fn require_privilege(&mut self) {
        let privileged = self.state_byte(offset_of!(Cpu, privileged));
        self.give_up_if(Relation::Equal, privileged, Word::constant(0));
    }

    fn require_nothing_pending(&mut self, offsets: &MaskOffsets) {
        let has_next = self.state_byte(offsets.has_next);
        self.give_up_if(Relation::NotEqual, has_next, Word::constant(0));
    }
}
