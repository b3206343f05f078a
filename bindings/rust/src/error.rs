//! Failures.

use crate::sys;
use std::ffi::{CStr, CString};
use std::os::raw::c_char;
use std::{fmt, io};

/// What a call returns.
pub type Result<T> = std::result::Result<T, Error>;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $status:ident,)*) => {
        /// The status of a failure.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(i32)]
        pub enum ErrorKind {
            $($(#[$doc])* $name = sys::$status,)*
        }

        impl ErrorKind {
            fn of(status: sys::ferry_status) -> Self {
                match status {
                    $(sys::$status => Self::$name,)*
                    _ => Self::Internal,
                }
            }
        }
    };
}

kinds! {
    /// A bad argument, or a blocking call where none is allowed.
    Invalid = FERRY_ERR_INVALID,
    /// Outside the buffer, or lengths that differ.
    Range = FERRY_ERR_RANGE,
    /// A stream or a buffer of the wrong context.
    ContextMismatch = FERRY_ERR_CONTEXT_MISMATCH,
    /// A write to a read-only buffer.
    ReadOnly = FERRY_ERR_READ_ONLY,
    /// Of device or host memory.
    OutOfMemory = FERRY_ERR_OUT_OF_MEMORY,
    /// The message says why, and lists the devices there are.
    NoDevice = FERRY_ERR_NO_DEVICE,
    /// The request is well formed, but cannot be done here.
    Unsupported = FERRY_ERR_UNSUPPORTED,
    /// The message holds the compiler's log.
    Compile = FERRY_ERR_COMPILE,
    /// The message names the vendor call and its code.
    Driver = FERRY_ERR_DRIVER,
    /// The context is unusable. The message says whether a new one will do, or only a new process.
    DeviceLost = FERRY_ERR_DEVICE_LOST,
    /// The work has not finished yet.
    Timeout = FERRY_ERR_TIMEOUT,
    /// The handle or driver belongs to the parent process.
    Forked = FERRY_ERR_FORKED,
    /// A fault in gpuferry, a host function that panicked, or a status that this crate does not know.
    Internal = FERRY_ERR_INTERNAL,
    /// A kernel called `ferry_fail`; the message holds its code.
    Kernel = FERRY_ERR_KERNEL,
    /// A file failed; the message has its path, the offset and the cause.
    Io = FERRY_ERR_IO,
}

/// Its name in C, such as `FERRY_ERR_RANGE`.
impl fmt::Display for ErrorKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&unsafe { text(sys::ferry_status_name(*self as sys::ferry_status)) })
    }
}

/// A failure, which prints as the library's message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// Makes one, as a host function does to fail.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Its status.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// It names the call, the values and the way out.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// So that `?` works beside [`std::fs`]. The result has the nearest kind, and holds this error.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::Invalid | ErrorKind::Range | ErrorKind::ContextMismatch => io::ErrorKind::InvalidInput,
            ErrorKind::ReadOnly => io::ErrorKind::PermissionDenied,
            ErrorKind::OutOfMemory => io::ErrorKind::OutOfMemory,
            ErrorKind::Unsupported => io::ErrorKind::Unsupported,
            ErrorKind::Timeout => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// For the status that a call on this thread has just returned, or that a host function has just been given.
pub(crate) fn check(status: sys::ferry_status) -> Result<()> {
    match status {
        sys::FERRY_OK => Ok(()),
        _ => Err(Error::new(ErrorKind::of(status), unsafe { text(sys::ferry_last_error()) })),
    }
}

pub(crate) fn status_of<T>(result: &Result<T>) -> sys::ferry_status {
    result.as_ref().map_or_else(|error| error.kind as sys::ferry_status, |_| sys::FERRY_OK)
}

/// `string` must be a C string.
pub(crate) unsafe fn text(string: *const c_char) -> String {
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

pub(crate) fn c_string(value: &str, name: &str) -> Result<CString> {
    CString::new(value).map_err(|nul| {
        Error::new(ErrorKind::Invalid, format!("the {name} has a NUL at byte {}", nul.nul_position()))
    })
}
