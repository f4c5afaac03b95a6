//! Whole runs: Arm's runners and our own, the devices, the host's side, bad input, and the FVP's command line.

mod arm_runners;
mod bad_input;
mod clients;
mod devices;
mod dma;
mod extending;
mod fvp;
mod fvp_callers;
mod host;
mod library;
mod network;
mod own_runner;
mod probe;
mod protection;
mod python_devices;
mod secure_boot;
mod serial;
mod snapshots;
mod virtual_io;
