//! The blocks that a secure boot chain sets up, with the registers of TF-M's drivers for them.

mod kmu;
mod lcm;
mod sam;

pub use kmu::Kmu;
pub use lcm::{Lcm, OTP_WORDS};
pub use sam::Sam;
