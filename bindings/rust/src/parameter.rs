//! What a kernel declares, and whether arguments suit that.

use crate::argument::Type;
use crate::error::{c_string, check, text, Error, ErrorKind, Result};
use crate::handle::get;
use crate::{sys, Arg, Kernel, Slice};
use std::mem::{size_of, zeroed};

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Empty if it is not known.
    pub name: String,
    /// Of the value, or of what the pointer points to, as in [`Element::DTYPE`](crate::Element::DTYPE).
    /// `None` for a struct or void, or if it is not known.
    pub dtype: Option<sys::ferry_dtype>,
    /// Whether it takes memory, and not a value.
    pub is_pointer: bool,
    /// Whether it is a pointer to const.
    pub is_const: bool,
    /// Of a value, in bytes, if it is known.
    pub size: Option<usize>,
}

impl Kernel {
    /// Its parameters. It fails with [`ErrorKind::Unsupported`] if a native or binary kernel does not say.
    pub fn parameters(&self) -> Result<Vec<Parameter>> {
        let count = get(0, |out| unsafe { sys::ferry_kernel_parameter_count(self.0, out) })?;
        let describe = |info: sys::ferry_parameter_info| Parameter {
            // SAFETY: the name ends with a NUL.
            name: unsafe { text(info.name.as_ptr()) },
            dtype: (info.dtype != 0).then_some(info.dtype),
            is_pointer: info.is_pointer != 0,
            is_const: info.is_const != 0,
            size: (info.size != 0).then_some(info.size as usize),
        };
        (0..count).map(|index| self.parameter(index).map(describe)).collect()
    }

    fn parameter(&self, index: usize) -> Result<sys::ferry_parameter_info> {
        let struct_size = size_of::<sys::ferry_parameter_info>();
        get(sys::ferry_parameter_info { struct_size, ..unsafe { zeroed() } }, |out| unsafe {
            sys::ferry_kernel_get_parameter(self.0, index, out)
        })
    }

    pub(crate) fn check_argument(&self, index: usize, arg: &Arg) -> Result<()> {
        let given = match arg.of_type {
            Some(given) => given,
            None => return Ok(()),
        };
        let is_array = i32::from(arg.raw.kind != sys::FERRY_ARG_VALUE);
        let ask = |name| unsafe { sys::ferry_kernel_check_type(self.0, index, given.scalar, is_array, name) };
        // The name needs an allocation, so only a refusal gets it.
        if ask(std::ptr::null()) != sys::FERRY_OK {
            check(ask(c_string(given.name, "type's name")?.as_ptr()))?;
        }
        if arg.raw.kind == sys::FERRY_ARG_BUFFER && arg.raw.size != 0 {
            self.check_alignment(index, &arg.raw, given)?;
        }
        Ok(())
    }

    /// The library aligns memory for a pointer to numbers. What any other pointer needs, only its argument tells.
    fn check_alignment(&self, index: usize, arg: &sys::ferry_arg, given: Type) -> Result<()> {
        let library_aligns =
            |info: sys::ferry_parameter_info| ![0, sys::FERRY_I8, sys::FERRY_U8].contains(&info.dtype);
        if given.alignment == 1 || self.parameter(index).map_or(false, library_aligns) {
            return Ok(());
        }
        let buffer = Slice::<u8>::whole(arg.data as *mut sys::ferry_buffer, arg.offset + arg.size);
        // Host memory that the device cannot name is sent to a new allocation.
        let (native, offset) = match buffer.slice(arg.offset..)?.native() {
            Ok(place) => place,
            Err(_) => return Ok(()),
        };
        let skew = if offset != 0 { offset } else { native as usize } % given.alignment;
        if skew == 0 || (offset == 0 && is_cl_mem(&buffer)?) {
            return Ok(());
        }
        let Type { name, alignment, .. } = given;
        let message = format!(
            "argument {index} is misaligned: its {name} elements start {skew} bytes past a multiple of {alignment}; copy them to a buffer of their own"
        );
        Err(Error::new(ErrorKind::Invalid, message))
    }
}

fn is_cl_mem(buffer: &Slice<u8>) -> Result<bool> {
    let is_usm = unsafe { sys::ferry_buffer_flags(buffer.raw) } & sys::FERRY_BUFFER_USM != 0;
    Ok(!is_usm && buffer.context().device()?.driver == "opencl")
}
