//! What all handles share.

use crate::error::{check, Result};
use crate::sys::ferry_status;

/// Makes a call whose last argument is its result.
pub(crate) fn get<T>(mut result: T, call: impl FnOnce(*mut T) -> ferry_status) -> Result<T> {
    check(call(&mut result))?;
    Ok(result)
}

/// The same, for a pointer.
pub(crate) fn make<T>(call: impl FnOnce(*mut *mut T) -> ferry_status) -> Result<*mut T> {
    get(std::ptr::null_mut(), call)
}

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $raw:ident, $retain:ident, $release:ident) => {
        $(#[$doc])*
        ///
        /// A clone is another reference to the same object, and compares equal.
        #[derive(Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) *mut crate::sys::$raw);

        // SAFETY: every function of the library may be called from any thread.
        unsafe impl Send for $name {}
        unsafe impl Sync for $name {}

        impl $name {
            /// The C handle, valid while this one lives.
            pub fn as_raw(&self) -> *mut crate::sys::$raw {
                self.0
            }

            /// Takes a new reference to a C handle.
            ///
            /// # Safety
            /// `raw` must be a live handle.
            pub unsafe fn retain_raw(raw: *mut crate::sys::$raw) -> Self {
                unsafe { crate::sys::$retain(raw) };
                Self(raw)
            }
        }

        impl Clone for $name {
            fn clone(&self) -> Self {
                unsafe { Self::retain_raw(self.0) }
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                unsafe { crate::sys::$release(self.0) }
            }
        }
    };
}
