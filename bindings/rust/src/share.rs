//! Buffers that other processes on this machine use without a copy.

use crate::error::{check, Result};
use crate::handle::make;
use crate::{sys, Buffer, Context, Pod, Slice};
use std::ptr::null_mut;

/// Names a buffer to other processes, for as long as the exporter holds it. Send the bytes by any means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub [u8; 256]);

impl Context {
    /// Allocates `len` zeroed elements for [`Slice::export`]. OpenCL cannot.
    pub fn alloc_shareable<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, sys::FERRY_BUFFER_SHAREABLE | sys::FERRY_BUFFER_ZERO)
    }

    /// The same in pinned host memory, on any device. Rust cannot borrow it: other processes may write.
    pub fn pinned_shareable<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_with(len, sys::FERRY_BUFFER_SHAREABLE | sys::FERRY_BUFFER_ZERO | sys::FERRY_BUFFER_PINNED)
    }
}

impl<T: Pod> Slice<'_, T> {
    /// Waits for the work that writes it, and gives its ticket. Later work is not ordered with other processes'.
    pub fn export(&self) -> Result<Ticket> {
        let view = Buffer::view_of(self, 0)?;
        let mut ticket = sys::ferry_ticket { bytes: [0; 256] };
        check(unsafe { sys::ferry_buffer_export(view.raw, &mut ticket) })?;
        Ok(Ticket(ticket.bytes))
    }
}

impl Ticket {
    /// The same memory, in `ctx`. With `None`, that is its device's shared context, or the host's for host memory.
    pub fn import<T: Pod>(&self, ctx: Option<&Context>) -> Result<Buffer<T>> {
        let (ctx, ticket) = (ctx.map_or(null_mut(), |ctx| ctx.0), sys::ferry_ticket { bytes: self.0 });
        let raw = make(|out| unsafe { sys::ferry_buffer_import(ctx, &ticket, 0, out) })?;
        // SAFETY: the handle is live, and no `HostBuffer` is shareable.
        let buffer = unsafe { Buffer::retain_raw(raw) };
        unsafe { sys::ferry_buffer_release(raw) };
        buffer
    }
}
