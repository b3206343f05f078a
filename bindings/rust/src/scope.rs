//! Lending host memory to queued work.

use crate::error::{check, Result};
use crate::slice::size_of_copy;
use crate::{sys, Access, Arg, Grid, Kernel, Pod, Slice, Stream};
use std::marker::PhantomData;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};

/// Queues work on host memory that stays borrowed until [`Stream::scope`] has waited for it.
///
/// So that memory cannot be read while a copy writes it,
/// ```compile_fail,E0503
/// # let ctx = gpuferry::Context::new("host").unwrap();
/// # let (stream, buffer) = (ctx.stream().unwrap(), ctx.upload(&[1]).unwrap());
/// let mut host = [0];
/// stream.scope(|scope| { scope.read(&mut host, &buffer)?; Ok(host[0]) }).unwrap();
/// ```
/// changed while one reads it,
/// ```compile_fail,E0506
/// # let ctx = gpuferry::Context::new("host").unwrap();
/// # let (stream, buffer) = (ctx.stream().unwrap(), ctx.upload(&[1]).unwrap());
/// let mut host = [0];
/// stream.scope(|scope| { scope.write(&buffer, &host)?; Ok(host[0] = 2) }).unwrap();
/// ```
/// or freed:
/// ```compile_fail,E0597
/// # let ctx = gpuferry::Context::new("host").unwrap();
/// # let (stream, buffer) = (ctx.stream().unwrap(), ctx.upload(&[1]).unwrap());
/// stream.scope(|scope| { let host = vec![0]; scope.write(&buffer, &host) }).unwrap();
/// ```
/// There is no guard whose `mem::forget` would end the loan,
/// ```compile_fail,E0503
/// # let ctx = gpuferry::Context::new("host").unwrap();
/// # let (stream, buffer) = (ctx.stream().unwrap(), ctx.upload(&[1]).unwrap());
/// let mut host = [0];
/// stream.scope(|scope| {
///     std::mem::forget(scope.read(&mut host, &buffer));
///     std::mem::forget(scope);
///     Ok(host[0])
/// }).unwrap();
/// ```
/// and the scope cannot be kept for later:
/// ```compile_fail,E0521
/// # let stream = gpuferry::Context::new("host").unwrap().stream().unwrap();
/// let mut kept = None;
/// stream.scope(|scope| Ok(kept = Some(scope))).unwrap();
/// ```
#[derive(Debug)]
pub struct Scope<'env> {
    stream: Stream,
    loans: PhantomData<&'env mut &'env ()>, // Invariant: a loan cannot shrink to end before the sync.
}

impl Stream {
    /// Runs `body`, and then waits for the stream, after success, failure and panic alike. It returns the
    /// failure of `body`, else that of the stream. Where no call may block, it fails without running `body`.
    /// ```
    /// # let ctx = gpuferry::Context::new("host").unwrap();
    /// # let (stream, buffer) = (ctx.stream().unwrap(), ctx.upload(&[1]).unwrap());
    /// let mut host = [0];
    /// stream.scope(|scope| scope.read(&mut host, &buffer)).unwrap();
    /// assert_eq!(host[0], 1);
    /// ```
    pub fn scope<'env, R>(&self, body: impl FnOnce(&Scope<'env>) -> Result<R>) -> Result<R> {
        // Inside a host function, the sync below would return without waiting. This waits for nothing.
        self.context().alloc::<u8>(0)?.sync(Access::In)?;
        let scope = Scope { stream: self.clone(), loans: PhantomData };
        let outcome = catch_unwind(AssertUnwindSafe(|| body(&scope)));
        // Whatever it reports, even while another thread is in `exit`, the work is done with the loans by then.
        let synced = self.sync();
        let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        synced.map(|()| value)
    }
}

impl<'env> Scope<'env> {
    /// Queues a copy of `src`, which must be as long as `dst`.
    pub fn write<T: Pod>(&self, dst: &Slice<T>, src: &'env [T]) -> Result<()> {
        let (size, host) = (size_of_copy::<T>(dst.len(), src.len())?, src.as_ptr().cast());
        // SAFETY: `src` stays borrowed until `scope` has synced.
        check(unsafe { sys::ferry_buffer_write_async(dst.raw, dst.offset, host, size, self.stream.0) })
    }

    /// Queues a copy to `dst`, which must be as long as `src`.
    pub fn read<T: Pod>(&self, dst: &'env mut [T], src: &Slice<T>) -> Result<()> {
        let (size, host) = (size_of_copy::<T>(dst.len(), src.len())?, dst.as_mut_ptr().cast());
        // SAFETY: `dst` stays borrowed until `scope` has synced, and any bytes make a valid `Pod`.
        check(unsafe { sys::ferry_buffer_read_async(host, src.raw, src.offset, size, self.stream.0) })
    }

    /// Like [`Stream::launch`], with arguments that may be host memory, which stays borrowed:
    /// ```compile_fail,E0503
    /// # use gpuferry::*;
    /// fn launch(stream: &Stream, kernel: &Kernel) -> Result<i32> {
    ///     let mut result = [0];
    ///     stream.scope(|scope| {
    ///         unsafe { scope.launch(kernel, Grid::covering(1, 1), &[Arg::host_output(&mut result)]) }?;
    ///         Ok(result[0])
    ///     })
    /// }
    /// ```
    ///
    /// # Safety
    /// The kernel must stay within its arguments, and write none that is an input.
    pub unsafe fn launch(&self, kernel: &Kernel, grid: Grid, args: &[Arg<'_, 'env>]) -> Result<()> {
        unsafe { self.stream.launch_borrowing(kernel, grid, args) }
    }
}
