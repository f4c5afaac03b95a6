//! The FVPs' devices that lead to the host, as Arm Virtual Hardware describes them, and the user's own in Python.

mod arm_script;
mod audio_file;
mod memory;
mod python;
mod vio;
mod vsi;
mod vsocket;

pub use python::PythonDevice;
pub use vio::Vio;
pub use vsi::Vsi;
pub use vsocket::VSocket;
