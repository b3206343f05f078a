//! Queued copies and fills of buffers.

use crate::error::{check, Result};
use crate::slice::size_of_copy;
use crate::{sys, Buffer, Context, Pod, Slice, Stream};
use std::mem::size_of;

impl Stream {
    /// Queues a copy between equal lengths, of which one is of this stream's context. They may overlap.
    pub fn copy<T: Pod>(&self, dst: &Slice<T>, src: &Slice<T>) -> Result<()> {
        let size = size_of_copy::<T>(dst.len(), src.len())?;
        check(unsafe { sys::ferry_buffer_copy_async(dst.raw, dst.offset, src.raw, src.offset, size, self.0) })
    }

    /// Queues a copy for each (destination, source), as one operation that is checked whole. All sources
    /// share a context, and so do all destinations.
    pub fn copy_batch<T: Pod>(&self, copies: &[(&Slice<T>, &Slice<T>)]) -> Result<()> {
        let describe = |(dst, src): &(&Slice<T>, &Slice<T>)| {
            let size = size_of_copy::<T>(dst.len(), src.len())?;
            Ok(sys::ferry_copy {
                dst: dst.raw,
                dst_offset: dst.offset,
                src: src.raw,
                src_offset: src.offset,
                size,
            })
        };
        let copies = copies.iter().map(describe).collect::<Result<Vec<_>>>()?;
        check(unsafe { sys::ferry_buffer_copy_batch_async(copies.as_ptr(), copies.len(), self.0) })
    }

    /// Queues a fill with a value of 1, 2, 4, 8 or 16 bytes.
    pub fn fill<T: Pod>(&self, dst: &Slice<T>, value: T) -> Result<()> {
        let pattern = (&value as *const T).cast();
        check(unsafe {
            sys::ferry_buffer_fill_async(dst.raw, dst.offset, dst.size(), pattern, size_of::<T>(), self.0)
        })
    }

    /// Makes a buffer in this stream's context, and queues a copy of `src` to it.
    pub fn transfer<T: Pod>(&self, src: &Slice<T>) -> Result<Buffer<T>> {
        self.transfer_to(&self.context(), src)
    }

    /// The same, in any context. This stream belongs to that one or to `src`'s.
    pub fn transfer_to<T: Pod>(&self, ctx: &Context, src: &Slice<T>) -> Result<Buffer<T>> {
        self.transfer_with(ctx, src, 0)
    }

    /// Like [`transfer`](Self::transfer), but a buffer that is in this context already is shared, unless
    /// it is in a file.
    // Not for a `Slice`, which could be a `HostBuffer`'s.
    pub fn transfer_or_share<T: Pod>(&self, src: &Buffer<T>) -> Result<Buffer<T>> {
        self.transfer_with(&self.context(), src, sys::FERRY_TRANSFER_MAY_SHARE)
    }

    fn transfer_with<T: Pod>(&self, ctx: &Context, src: &Slice<T>, flags: u32) -> Result<Buffer<T>> {
        Buffer::make(src.len(), |size, out| unsafe {
            sys::ferry_buffer_transfer(ctx.0, src.raw, src.offset, size, flags, self.0, out)
        })
    }
}
