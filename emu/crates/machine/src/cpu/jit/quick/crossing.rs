//! The crossings between Rust and quick code.

#![allow(unsafe_code)]

use std::ptr;

use super::exits::{ExitId, Stay};
use super::frame::Frame;
use crate::cpu::Cpu;

/// Defines the two ends of a crossing, with the calling convention that the host's assembler follows.
macro_rules! crossings {
    ($convention:literal) => {
        type Enter = unsafe extern $convention fn(*mut Cpu, *mut Frame, u32, usize);

        /// Returns 1 if the code is to go on.
        ///
        /// # Safety
        /// Only quick code calls this, from inside [`enter`], with the frame that it was given.
        unsafe extern $convention fn on_exit(frame: *mut Frame, exit: ExitId, target: u32, budget: i32) -> u32 {
            // SAFETY: `enter` borrows the frame mutably, and the code does not touch it during this call.
            let frame = unsafe { &mut *frame };
            // SAFETY: likewise for what `enter` put there the address of, which outlives the code's run.
            let (cpu, stay) = unsafe { &mut *ptr::with_exposed_provenance_mut::<(*mut Cpu, &mut Stay)>(frame.stay) };
            // SAFETY: likewise for the core.
            stay.take(unsafe { &mut **cpu }, frame, exit, target, budget).into()
        }
    };
}

#[cfg(target_arch = "x86_64")]
crossings!("sysv64");
#[cfg(not(target_arch = "x86_64"))]
crossings!("C");

pub fn new_frame() -> Box<Frame> {
    // SAFETY: a frame holds only integers.
    let mut frame: Box<Frame> = unsafe { Box::new_zeroed().assume_init() };
    frame.on_exit = (on_exit as *const ()).expose_provenance();
    frame.prepare_jumps();
    frame
}

/// Runs the code at `code`, and whatever it jumps to, until an exit leaves.
///
/// # Safety
/// - `thunk` is the address of the host's thunk for entering, and `code` that of a block. All the code that links and
///   the frame's jump tables lead to is in the same arena, which stays executable and unchanged for the call.
/// - The exits that the code names are those of `stay`.
/// - The frame's windows are copies of windows that the memory of `stay` has open.
pub unsafe fn enter(thunk: usize, code: usize, budget: u32, cpu: &mut Cpu, frame: &mut Frame, stay: &mut Stay) {
    let cpu = ptr::from_mut(cpu);
    let mut shared = (cpu, stay);
    frame.stay = ptr::from_mut(&mut shared).expose_provenance();
    // SAFETY: the thunk is a function of this signature.
    let thunk = unsafe { std::mem::transmute::<*const (), Enter>(ptr::with_exposed_provenance(thunk)) };
    // SAFETY: the code touches only the core, its tape, the frame, guest RAM inside the windows, and at most 16 bytes
    // of the host's stack for each instruction of the budget.
    unsafe { thunk(cpu, frame, budget, code) }
}
