//! `corstone_emu._native`: the Rust library in terms of bytes, numbers and dictionaries.
//!
//! Arrays, defaults and documentation are the business of the Python files. `_native.pyi` gives the types.

#![cfg(feature = "module")]

mod board;
mod call;
mod failure;
mod firmware;
mod guarded;
mod loan;
mod model;
mod peripheral;
mod verdict;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        board::{Board, Snapshot},
        firmware::{check, profile},
        model::{Model, compare},
        peripheral::Port,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
