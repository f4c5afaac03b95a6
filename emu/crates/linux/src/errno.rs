//! Linux's error numbers, whatever the host. AArch64 and x86-64 have the same ones.

use std::fmt;
use std::io::{self, ErrorKind};

macro_rules! error_numbers {
    ($($name:ident = $number:literal $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Errno {
            $($name = $number,)*
        }

        /// As glibc's `strerror` has it, and the name.
        impl fmt::Display for Errno {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let text = match self {
                    $(Self::$name => $text,)*
                };
                write!(f, "{text} ({self:?})")
            }
        }
    };
}

error_numbers! {
    EPERM = 1 "Operation not permitted",
    ENOENT = 2 "No such file or directory",
    ESRCH = 3 "No such process",
    EINTR = 4 "Interrupted system call",
    EIO = 5 "Input/output error",
    ENXIO = 6 "No such device or address",
    EBADF = 9 "Bad file descriptor",
    ECHILD = 10 "No child processes",
    EAGAIN = 11 "Resource temporarily unavailable",
    ENOMEM = 12 "Cannot allocate memory",
    EACCES = 13 "Permission denied",
    EFAULT = 14 "Bad address",
    EBUSY = 16 "Device or resource busy",
    EEXIST = 17 "File exists",
    EXDEV = 18 "Invalid cross-device link",
    ENODEV = 19 "No such device",
    ENOTDIR = 20 "Not a directory",
    EISDIR = 21 "Is a directory",
    EINVAL = 22 "Invalid argument",
    ENFILE = 23 "Too many open files in system",
    EMFILE = 24 "Too many open files",
    ENOTTY = 25 "Inappropriate ioctl for device",
    EFBIG = 27 "File too large",
    ENOSPC = 28 "No space left on device",
    ESPIPE = 29 "Illegal seek",
    EROFS = 30 "Read-only file system",
    EPIPE = 32 "Broken pipe",
    ERANGE = 34 "Numerical result out of range",
    ENAMETOOLONG = 36 "File name too long",
    ENOSYS = 38 "Function not implemented",
    ENOTEMPTY = 39 "Directory not empty",
    ELOOP = 40 "Too many levels of symbolic links",
    ETIME = 62 "Timer expired",
    EOVERFLOW = 75 "Value too large for defined data type",
    EILSEQ = 84 "Invalid or incomplete multibyte or wide character",
    EOPNOTSUPP = 95 "Operation not supported",
    ETIMEDOUT = 110 "Connection timed out",
    EALREADY = 114 "Operation already in progress",
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::ENOENT,
            ErrorKind::PermissionDenied => Self::EACCES,
            ErrorKind::AlreadyExists => Self::EEXIST,
            ErrorKind::CrossesDevices => Self::EXDEV,
            ErrorKind::NotADirectory => Self::ENOTDIR,
            ErrorKind::IsADirectory => Self::EISDIR,
            ErrorKind::InvalidInput => Self::EINVAL,
            ErrorKind::FileTooLarge => Self::EFBIG,
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::ENOSPC,
            ErrorKind::ReadOnlyFilesystem => Self::EROFS,
            ErrorKind::BrokenPipe => Self::EPIPE,
            ErrorKind::InvalidFilename => Self::ENAMETOOLONG,
            ErrorKind::DirectoryNotEmpty => Self::ENOTEMPTY,
            ErrorKind::OutOfMemory => Self::ENOMEM,
            ErrorKind::ResourceBusy => Self::EBUSY,
            // It has no kind, and this number on every Unix.
            _ if cfg!(unix) && error.raw_os_error() == Some(Self::EMFILE as i32) => Self::EMFILE,
            _ => Self::EIO,
        }
    }
}
