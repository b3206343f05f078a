//! Contexts.

use crate::error::{c_string, check, Result};
use crate::handle::{get, make};
use crate::{sys, DeviceInfo, Stream};
use std::mem::{size_of, zeroed};
use std::ptr::null;

handle! {
    /// A device, with its memory pool and default stream.
    Context, ferry_ctx, ferry_ctx_retain, ferry_ctx_release
}

impl Context {
    /// The one shared context of a device, such as "cuda:0", "opencl" or "host".
    pub fn new(device: &str) -> Result<Self> {
        Self::open(device, 0)
    }

    /// The shared context of `$FERRY_DEVICE`, else of the first GPU, else of the host.
    /// A GPU that is installed and cannot be used is an error.
    pub fn best() -> Result<Self> {
        make(|out| unsafe { sys::ferry_ctx_make(null(), 0, out) }).map(Self)
    }

    /// A new context, which shares nothing with others on the device.
    pub fn private(device: &str) -> Result<Self> {
        Self::open(device, sys::FERRY_CTX_PRIVATE)
    }

    fn open(device: &str, flags: u32) -> Result<Self> {
        let device = c_string(device, "device's name")?;
        make(|out| unsafe { sys::ferry_ctx_make(device.as_ptr(), flags, out) }).map(Self)
    }

    /// Describes its device.
    pub fn device(&self) -> Result<DeviceInfo> {
        DeviceInfo::from(|out| unsafe { sys::ferry_ctx_get_device(self.0, out) })
    }

    /// What it holds, and what it has done. `<gpuferry/stats.h>` describes the fields.
    pub fn stats(&self) -> Result<sys::ferry_ctx_stats> {
        let blank =
            sys::ferry_ctx_stats { struct_size: size_of::<sys::ferry_ctx_stats>(), ..unsafe { zeroed() } };
        get(blank, |out| unsafe { sys::ferry_ctx_get_stats(self.0, out) })
    }

    /// Makes a stream.
    pub fn stream(&self) -> Result<Stream> {
        make(|out| unsafe { sys::ferry_stream_make(self.0, 0, out) }).map(Stream)
    }

    /// The stream that every user of the context shares.
    pub fn default_stream(&self) -> Result<Stream> {
        make(|out| unsafe { sys::ferry_ctx_get_stream(self.0, out) }).map(Stream)
    }

    /// Waits for all work so far on its streams or its buffers, and reports the first failure.
    pub fn sync(&self) -> Result<()> {
        check(unsafe { sys::ferry_ctx_sync(self.0) })
    }

    /// Limits the bytes of device memory that it holds, cached ones included. 0 removes the limit.
    pub fn set_memory_limit(&self, bytes: u64) -> Result<()> {
        check(unsafe { sys::ferry_ctx_set_memory_limit(self.0, bytes) })
    }

    /// Gives idle cached memory back to the driver.
    pub fn trim(&self) -> Result<()> {
        check(unsafe { sys::ferry_ctx_trim(self.0) })
    }
}
