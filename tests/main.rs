//! The integration tests. They are modules of one binary, to spare link time.

#[cfg(feature = "unicorn")]
mod aarch64;
mod board;
mod cmsis_dsp;
mod csmith;
mod diagnose;
#[cfg(target_os = "linux")]
mod direct_drive;
mod manual;
mod npu;
mod profile;
mod robust;
// Some of it serves only the tests that need Linux or Unicorn.
#[cfg_attr(not(all(target_os = "linux", feature = "unicorn")), allow(dead_code, unused_imports))]
mod support;
mod system;
mod trace;
