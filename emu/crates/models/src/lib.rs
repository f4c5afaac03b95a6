//! Compiled models: their files, inference on an NPU with no firmware, and what can be seen of each operation.

pub mod difference;
pub mod inference;
pub mod model;
pub mod operations;
pub mod outcome;
pub mod show;
pub mod tensor_file;
