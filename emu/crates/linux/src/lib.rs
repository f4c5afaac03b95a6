//! Runs one AArch64 Linux process on Unicorn, and stands in for its kernel.
//!
//! No system call is passed on to the host. Threads take turns on one host thread, in virtual time, so a run repeats.
//! Files are confined as for semihosting. There are no sockets and no other processes.

mod errno;
pub use errno::Errno;

cfg_select! {
    feature = "unicorn" => {
        mod backtrace;
        mod calls;
        mod cpu;
        mod devices;
        mod endings;
        mod files;
        mod loader;
        mod memory;
        mod process;
        mod program;
        mod signal_frame;
        mod signals;
        mod thread;

        pub use devices::{DeviceNode, Devices, Reply, Request};
        pub use files::{Object, READABLE, Status};
        pub use memory::SharedMemory;
        pub use program::{Ending, Program, Streams};
    }
    _ => {}
}
