//! Buffers, and the ways to make one.

use crate::element::bytes_for;
use crate::error::Result;
use crate::handle::make;
use crate::slice::elements_in;
use crate::{sys, Context, Pod, Slice, Stream};
use std::ops::{Deref, RangeBounds};

/// Elements in a device's memory, or in a file. Most of its methods are those of [`Slice`].
///
/// A clone is another reference to the same memory. It may be dropped while work on it is queued.
#[derive(Debug)]
pub struct Buffer<T: Pod>(Slice<'static, T>);

impl<T: Pod> Buffer<T> {
    /// Owns the handle that `call` makes, which holds `len` elements.
    pub(crate) fn make(
        len: usize,
        call: impl FnOnce(usize, *mut *mut sys::ferry_buffer) -> sys::ferry_status,
    ) -> Result<Self> {
        let size = bytes_for::<T>(len)?;
        Ok(Self(Slice::whole(make(|out| call(size, out))?, len)))
    }

    /// A buffer of some of its elements, which shares the memory and keeps it alive.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        Self::view_of(&self.slice(range)?, 0)
    }

    /// A view of all of it, through which nothing can be written.
    pub fn read_only(&self) -> Result<Self> {
        Self::view_of(self, sys::FERRY_BUFFER_READ_ONLY)
    }

    pub(crate) fn view_of(part: &Slice<T>, flags: u32) -> Result<Self> {
        Self::make(part.len(), |size, out| unsafe {
            sys::ferry_buffer_view(part.raw, part.offset, size, flags, out)
        })
    }

    /// The C handle, valid while this one lives.
    pub fn as_raw(&self) -> *mut sys::ferry_buffer {
        self.0.raw
    }

    /// Takes a new reference to a C handle, which must hold a whole number of elements.
    ///
    /// # Safety
    /// `raw` must be a live handle, and its memory must not be a [`HostBuffer`](crate::HostBuffer)'s.
    pub unsafe fn retain_raw(raw: *mut sys::ferry_buffer) -> Result<Self> {
        let len = elements_in::<T>(unsafe { sys::ferry_buffer_size(raw) })?;
        unsafe { sys::ferry_buffer_retain(raw) };
        Ok(Self(Slice::whole(raw, len)))
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = Slice<'static, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Pod> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        unsafe { sys::ferry_buffer_retain(self.raw) };
        Self(Slice::whole(self.raw, self.len()))
    }
}

impl<T: Pod> Drop for Buffer<T> {
    fn drop(&mut self) {
        unsafe { sys::ferry_buffer_release(self.raw) }
    }
}

impl Context {
    /// Allocates `len` elements, whose values are unspecified.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, 0)
    }

    /// Allocates `len` elements of zero bytes.
    pub fn alloc_zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, sys::FERRY_BUFFER_ZERO)
    }

    pub(crate) fn alloc_with<T: Pod>(&self, len: usize, flags: u32) -> Result<Buffer<T>> {
        Buffer::make(len, |size, out| unsafe { sys::ferry_buffer_alloc(self.0, size, flags, out) })
    }

    /// Allocates a copy of `src`, and waits until it is there.
    pub fn upload<T: Pod>(&self, src: &[T]) -> Result<Buffer<T>> {
        let buffer = self.alloc(src.len())?;
        buffer.write(src)?;
        Ok(buffer)
    }
}

impl Stream {
    /// Like [`Context::alloc`], for first use here: it may reuse memory that earlier work here still holds.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, 0)
    }

    /// The same, and queues a fill with zero bytes.
    pub fn alloc_zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, sys::FERRY_BUFFER_ZERO)
    }

    fn alloc_with<T: Pod>(&self, len: usize, flags: u32) -> Result<Buffer<T>> {
        Buffer::make(len, |size, out| unsafe {
            sys::ferry_buffer_alloc_async(sys::ferry_stream_ctx(self.0), size, flags, self.0, out)
        })
    }
}
