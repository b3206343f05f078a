//! Ranges of files, as buffers.

use crate::error::{check, Result};
use crate::{sys, Buffer, Context, Pod, Slice, Stream};
use std::os::unix::io::{AsFd, AsRawFd};

impl Context {
    /// A buffer of the `len` elements that start `offset` bytes into a regular file. It is an end of any copy
    /// or fill, but has no host pointer and is no kernel's argument.
    ///
    /// The descriptor is duplicated, so `file` may be closed at once, and its position is left alone. If it is
    /// open for writing, a file that is too short is extended with zeros; if not, the buffer is read-only.
    /// Buffers of one file are ordered with each other, however it was opened, but not with [`std::io`].
    pub fn wrap_file<T: Pod>(&self, file: impl AsFd, offset: u64, len: usize) -> Result<Buffer<T>> {
        self.wrap_file_with(file, offset, len, 0)
    }

    /// The same, but it never writes or extends the file, however that was opened.
    pub fn wrap_file_read_only<T: Pod>(&self, file: impl AsFd, offset: u64, len: usize) -> Result<Buffer<T>> {
        self.wrap_file_with(file, offset, len, sys::FERRY_BUFFER_READ_ONLY)
    }

    fn wrap_file_with<T: Pod>(
        &self,
        file: impl AsFd,
        offset: u64,
        len: usize,
        flags: u32,
    ) -> Result<Buffer<T>> {
        let fd = file.as_fd();
        Buffer::make(len, |size, out| unsafe {
            sys::ferry_buffer_wrap_file(self.0, fd.as_raw_fd(), offset, size as u64, flags, out)
        })
    }
}

impl<T: Pod> Slice<'_, T> {
    /// Whether its elements are in a file.
    pub fn is_file(&self) -> bool {
        unsafe { sys::ferry_buffer_flags(self.raw) & sys::FERRY_BUFFER_FILE != 0 }
    }
}

impl Stream {
    /// Queues an operation that follows earlier writes to those elements of a file, and ends when they are on
    /// the disk. It fails if any of them is poisoned.
    pub fn flush<T: Pod>(&self, file: &Slice<T>) -> Result<()> {
        let view = Buffer::view_of(file, 0)?;
        check(unsafe { sys::ferry_buffer_flush_async(view.raw, self.0) })
    }
}
