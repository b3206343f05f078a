//! What a kernel or a host function is given.

use crate::{sys, Pod, Slice};
use std::any::type_name;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::{align_of, size_of_val, MaybeUninit};

/// What work does with the elements it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Access {
    /// Only reads them.
    In = sys::FERRY_IN,
    /// Overwrites them without reading.
    Out = sys::FERRY_OUT,
    /// Reads and writes them.
    InOut = sys::FERRY_INOUT,
}

/// One argument. It borrows a buffer or a value for the call (`'a`), and host memory for as long as the
/// work takes (`'host`), which is why such an argument needs [`Scope::launch`](crate::Scope::launch).
#[derive(Debug)]
pub struct Arg<'a, 'host> {
    pub(crate) raw: sys::ferry_arg,
    pub(crate) of_type: Option<Type>,
    borrows: PhantomData<(&'a (), &'host mut ())>,
}

/// Of a value, or of the elements of memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Type {
    pub(crate) scalar: sys::ferry_dtype,
    pub(crate) name: &'static str,
    pub(crate) alignment: usize,
}

/// Returns `call(args, count)`, with the arguments as C has them.
pub(crate) fn with_raw<R>(args: &[Arg], call: impl FnOnce(*const sys::ferry_arg, usize) -> R) -> R {
    // Few calls have more, so that most allocate nothing.
    let mut few = [MaybeUninit::<sys::ferry_arg>::uninit(); 16];
    if args.len() > few.len() {
        let many: Vec<_> = args.iter().map(|arg| arg.raw).collect();
        return call(many.as_ptr(), many.len());
    }
    for (place, arg) in few.iter_mut().zip(args) {
        place.write(arg.raw);
    }
    call(few.as_ptr().cast(), args.len())
}

impl<'a, 'host> Arg<'a, 'host> {
    fn new<T: Pod>(kind: u32, access: Access, data: *const c_void, offset: usize, size: usize) -> Self {
        Self {
            raw: sys::ferry_arg { kind, access: access as u32, data, offset, size, reserved: 0 },
            of_type: Some(Type { scalar: T::SCALAR, name: type_name::<T>(), alignment: align_of::<T>() }),
            borrows: PhantomData,
        }
    }

    /// The same argument as mere bytes, which a kernel reads as its parameter's type, whatever that is.
    pub fn untyped(self) -> Self {
        Self { of_type: None, ..self }
    }

    fn buffer<T: Pod>(part: &'a Slice<T>, access: Access) -> Self {
        // In C, an empty range must be at the buffer's end.
        let offset = if part.size() == 0 { unsafe { sys::ferry_buffer_size(part.raw) } } else { part.offset };
        Self::new::<T>(sys::FERRY_ARG_BUFFER, access, part.raw.cast(), offset, part.size())
    }

    /// Elements that are only read.
    pub fn input<T: Pod>(part: &'a Slice<T>) -> Self {
        Self::buffer(part, Access::In)
    }

    /// Elements that are overwritten without being read.
    pub fn output<T: Pod>(part: &'a Slice<T>) -> Self {
        Self::buffer(part, Access::Out)
    }

    /// Elements that are read and written.
    pub fn inout<T: Pod>(part: &'a Slice<T>) -> Self {
        Self::buffer(part, Access::InOut)
    }

    /// A number or a struct, copied before the launch returns.
    pub fn value<T: Pod>(value: &'a T) -> Self {
        Self::new::<T>(sys::FERRY_ARG_VALUE, Access::In, (value as *const T).cast(), 0, size_of_val(value))
    }

    /// Host memory that is sent before the kernel.
    pub fn host_input<T: Pod>(host: &'host [T]) -> Self {
        Self::new::<T>(sys::FERRY_ARG_HOST, Access::In, host.as_ptr().cast(), 0, size_of_val(host))
    }

    /// Host memory that is written after the kernel.
    pub fn host_output<T: Pod>(host: &'host mut [T]) -> Self {
        Self::host_mut(host, Access::Out)
    }

    /// Host memory that is sent before the kernel, and written after it.
    pub fn host_inout<T: Pod>(host: &'host mut [T]) -> Self {
        Self::host_mut(host, Access::InOut)
    }

    fn host_mut<T: Pod>(host: &'host mut [T], access: Access) -> Self {
        let size = size_of_val(host);
        Self::new::<T>(sys::FERRY_ARG_HOST, access, host.as_mut_ptr().cast(), 0, size)
    }
}
