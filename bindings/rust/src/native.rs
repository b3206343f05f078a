//! Other libraries' objects: adopting theirs, handing out ours, and ordering their work with ours.

use crate::argument::with_raw;
use crate::callback::lend;
use crate::error::{check, status_of, Result};
use crate::handle::make;
use crate::{sys, Arg, Buffer, Context, Pod, Slice, Stream};
use std::ffi::c_void;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};

/// What is adopted stays its owner's. Where a function takes an `owner`, that is dropped, on any thread, when
/// the library is done with the object or the call fails; `()` will do.
impl Context {
    /// The context for a `CUcontext`.
    ///
    /// # Safety
    /// It must be valid until `owner` is dropped.
    pub unsafe fn adopt_cuda(cu_context: *mut c_void, owner: impl Send + 'static) -> Result<Self> {
        lend(owner, |release, user| {
            make(|out| unsafe { sys::ferry_ctx_adopt_cuda(cu_context, release, user, out) }).map(Self)
        })
    }

    /// The shared context of the device whose `hsa_agent_t` has that handle.
    pub fn adopt_hsa(agent: u64) -> Result<Self> {
        make(|out| unsafe { sys::ferry_ctx_adopt_hsa(agent, out) }).map(Self)
    }

    /// The context for one device of a `cl_context`. The device may be null if there is only one.
    ///
    /// # Safety
    /// Both must be valid during the call, which retains them.
    pub unsafe fn adopt_opencl(cl_context: *mut c_void, cl_device: *mut c_void) -> Result<Self> {
        make(|out| unsafe { sys::ferry_ctx_adopt_opencl(cl_context, cl_device, out) }).map(Self)
    }

    /// The context in which that CUDA memory was allocated.
    ///
    /// # Safety
    /// Its `CUcontext` must outlive the result, and all that is made from it.
    pub unsafe fn of_cuda_pointer(pointer: *const c_void) -> Result<Self> {
        make(|out| unsafe { sys::ferry_ctx_of_cuda_pointer(pointer, out) }).map(Self)
    }

    /// Whether it is a CUDA device's primary context, which the CUDA runtime uses.
    pub fn is_cuda_primary(&self) -> bool {
        unsafe { sys::ferry_ctx_is_cuda_primary(self.0) != 0 }
    }

    /// Its `CUcontext`, its `cl_context` or the handle of its `hsa_agent_t`, borrowed.
    pub fn native(&self) -> Result<*mut c_void> {
        make(|out| unsafe { sys::ferry_ctx_native(self.0, out) })
    }

    /// Makes a stream of a `CUstream` or an in-order `cl_command_queue`.
    ///
    /// # Safety
    /// It must be valid until `owner` is dropped. It must not be captured into a CUDA graph during a
    /// [`Stream::scope`], which could then not wait for it.
    pub unsafe fn adopt_stream(&self, native: *mut c_void, owner: impl Send + 'static) -> Result<Stream> {
        lend(owner, |release, user| {
            make(|out| unsafe { sys::ferry_stream_adopt(self.0, native, release, user, out) }).map(Stream)
        })
    }

    /// Makes a buffer of `len` elements at a `CUdeviceptr` or an HSA pointer, or in a `cl_mem`.
    ///
    /// # Safety
    /// The memory must be valid until `owner` is dropped. Until then no Rust reference may point to it, and
    /// its owner's work on it must be ordered with the library's, as by [`Stream::bracket`].
    pub unsafe fn adopt_buffer<T: Pod>(
        &self,
        native: *mut c_void,
        len: usize,
        owner: impl Send + 'static,
    ) -> Result<Buffer<T>> {
        unsafe { self.adopt_with(native, len, 0, owner) }
    }

    /// The same, for a USM or SVM pointer on OpenCL.
    ///
    /// # Safety
    /// As for [`adopt_buffer`](Self::adopt_buffer).
    pub unsafe fn adopt_usm<T: Pod>(
        &self,
        pointer: *mut T,
        len: usize,
        owner: impl Send + 'static,
    ) -> Result<Buffer<T>> {
        unsafe { self.adopt_with(pointer.cast(), len, sys::FERRY_BUFFER_USM, owner) }
    }

    unsafe fn adopt_with<T: Pod>(
        &self,
        native: *mut c_void,
        len: usize,
        flags: u32,
        owner: impl Send + 'static,
    ) -> Result<Buffer<T>> {
        lend(owner, |release, user| {
            Buffer::make(len, |size, out| unsafe {
                sys::ferry_buffer_adopt(self.0, native, size, flags, release, user, out)
            })
        })
    }
}

impl<T: Pod> Slice<'_, T> {
    /// Its pointer or `cl_mem`, borrowed, and how many bytes into that it starts: 0 for a pointer.
    pub fn native(&self) -> Result<(*mut c_void, usize)> {
        // Only the library knows which of the two an offset belongs in.
        let view = Buffer::view_of(self, 0)?;
        let mut offset = 0;
        let native = make(|out| unsafe { sys::ferry_buffer_native(view.raw, out, &mut offset) })?;
        Ok((native, offset))
    }

    /// Keeps the pool from reusing its allocation, for a library whose work on it cannot be bracketed.
    pub fn bypass_pool(&self) -> Result<()> {
        check(unsafe { sys::ferry_buffer_bypass_pool(self.raw) })
    }
}

impl Stream {
    /// Its `CUstream` or `cl_command_queue`, borrowed.
    pub fn native(&self) -> Result<*mut c_void> {
        make(|out| unsafe { sys::ferry_stream_native(self.0, out) })
    }

    /// Runs `body`, whose work on [`native`](Self::native) is ordered like a kernel with those buffer
    /// arguments. If it fails or panics, its outputs are poisoned. Blocking calls fail inside it, and on
    /// CUDA the stream's context is current.
    pub fn bracket<R>(&self, args: &[Arg], body: impl FnOnce() -> Result<R>) -> Result<R> {
        check(with_raw(args, |args, count| unsafe { sys::ferry_stream_begin_native(self.0, args, count) }))?;
        let outcome = catch_unwind(AssertUnwindSafe(body));
        let status = outcome.as_ref().map_or(sys::FERRY_ERR_INTERNAL, status_of);
        let ended = check(unsafe { sys::ferry_stream_end_native(self.0, status) });
        let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        ended.map(|()| value)
    }
}
