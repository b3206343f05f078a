//! Kernels and their launches.

use crate::argument::with_raw;
use crate::error::{c_string, check, Error, ErrorKind, Result};
use crate::handle::{get, make};
use crate::opencl_text::check_loads_quietly;
use crate::options::check_safe;
use crate::{sys, Arg, Context, Stream};
use std::mem::size_of;

handle! {
    /// Compiled code, loaded in one context.
    Kernel, ferry_kernel, ferry_kernel_retain, ferry_kernel_release
}

impl Kernel {
    /// Its context.
    pub fn context(&self) -> Context {
        unsafe { Context::retain_raw(sys::ferry_kernel_ctx(self.0)) }
    }

    /// The most threads that one of its blocks can have.
    pub fn max_threads(&self) -> Result<u32> {
        get(0, |out| unsafe { sys::ferry_kernel_get_max_threads(self.0, out) })
    }
}

impl Context {
    /// Compiles a kernel in the portable dialect. None of its code runs before a launch.
    ///
    /// The options may be `-D`, `-U`, `-I` and their like, and the usual ones for optimisation, floating point,
    /// warnings and the target. Any other is refused: see [`kernel_unchecked`](Self::kernel_unchecked).
    pub fn kernel(&self, source: &str, entry: &str, options: &[&str]) -> Result<Kernel> {
        check_safe(options)?;
        unsafe { self.kernel_unchecked(source, entry, options) }
    }

    /// The same, in the device's own language: CUDA C++ or OpenCL C.
    ///
    /// An OpenCL platform for CPUs loads the code into this process. There the text cannot have `#include`, `##`,
    /// assembly, constructors, sections, or pragmas and names with a leading underscore that are not OpenCL's.
    pub fn native_kernel(&self, source: &str, entry: &str, options: &[&str]) -> Result<Kernel> {
        check_safe(options)?;
        let device = self.device()?;
        if device.driver == "opencl" && !device.is_gpu {
            check_loads_quietly(source, options)?;
        }
        unsafe { self.native_kernel_unchecked(source, entry, options) }
    }

    /// Like [`kernel`](Self::kernel), with any of the compiler's options.
    ///
    /// # Safety
    /// Whatever code the options make the compiler load, or link into the kernel, must be sound to run here.
    pub unsafe fn kernel_unchecked(&self, source: &str, entry: &str, options: &[&str]) -> Result<Kernel> {
        self.compile(sys::FERRY_SOURCE_PORTABLE, source, entry, options)
    }

    /// Like [`native_kernel`](Self::native_kernel), with any text and any of the compiler's options.
    ///
    /// # Safety
    /// As for [`kernel_unchecked`](Self::kernel_unchecked). On a CPU, so must the text's constructors be.
    pub unsafe fn native_kernel_unchecked(
        &self,
        source: &str,
        entry: &str,
        options: &[&str],
    ) -> Result<Kernel> {
        self.compile(sys::FERRY_SOURCE_NATIVE, source, entry, options)
    }

    /// Loads PTX, a cubin, a fatbin, an AMD code object, an OpenCL binary or SPIR-V.
    ///
    /// # Safety
    /// `binary` must be whole and well formed: some vendors' loaders do not check.
    pub unsafe fn binary_kernel(&self, binary: &[u8], entry: &str) -> Result<Kernel> {
        if binary.is_empty() {
            return Err(Error::new(ErrorKind::Invalid, "the binary is empty"));
        }
        self.load(sys::FERRY_SOURCE_BINARY, binary, entry, &[])
    }

    fn compile(&self, kind: u64, source: &str, entry: &str, options: &[&str]) -> Result<Kernel> {
        self.load(kind, c_string(source, "source")?.as_bytes(), entry, options)
    }

    /// If `data` is empty, a NUL must follow it: size 0 means a C string.
    fn load(&self, kind: u64, data: &[u8], entry: &str, options: &[&str]) -> Result<Kernel> {
        let entry = c_string(entry, "entry's name")?;
        let options = options.iter().map(|option| c_string(option, "option")).collect::<Result<Vec<_>>>()?;
        let pointers: Vec<_> =
            options.iter().map(|option| option.as_ptr()).chain([std::ptr::null()]).collect();
        let source = sys::ferry_kernel_source {
            struct_size: size_of::<sys::ferry_kernel_source>(),
            kind,
            data: data.as_ptr().cast(),
            size: data.len(),
            entry: entry.as_ptr(),
            options: pointers.as_ptr(),
        };
        make(|out| unsafe { sys::ferry_kernel_make(self.0, &source, out) }).map(Kernel)
    }
}

/// The threads of a launch. Unused dimensions are 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// A 0 makes the launch a no-op.
    pub blocks: [u64; 3],
    /// Per block.
    pub threads: [u32; 3],
    /// Dynamic shared memory, for native and binary kernels.
    pub shared_bytes: u32,
}

impl Grid {
    /// One dimension, with enough blocks of `threads` for `count` threads. The last block may reach past
    /// `count`, so the kernel has to check its index.
    pub fn covering(count: u64, threads: u32) -> Self {
        let blocks = if count == 0 || threads == 0 { count } else { (count - 1) / u64::from(threads) + 1 };
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes: 0 }
    }
}

impl Stream {
    /// Queues a launch, with one argument for each of the kernel's parameters. One whose type does not suit
    /// its parameter is refused: to reinterpret it, use [`Slice::cast`](crate::Slice::cast) or [`Arg::untyped`].
    ///
    /// Host memory that could go away first is refused; [`Scope::launch`](crate::Scope::launch) takes it:
    /// ```compile_fail,E0597
    /// # use gpuferry::*;
    /// fn launch(stream: &Stream, kernel: &Kernel) {
    ///     let mut result = [0_i32];
    ///     unsafe { stream.launch(kernel, Grid::covering(1, 1), &[Arg::host_output(&mut result)]) }.unwrap();
    /// }
    /// ```
    ///
    /// # Safety
    /// The kernel must stay within its arguments, and write none that is an input.
    pub unsafe fn launch(&self, kernel: &Kernel, grid: Grid, args: &[Arg<'_, 'static>]) -> Result<()> {
        unsafe { self.launch_borrowing(kernel, grid, args) }
    }

    /// The host memory of `args` must also live until the launch has finished.
    pub(crate) unsafe fn launch_borrowing(&self, kernel: &Kernel, grid: Grid, args: &[Arg]) -> Result<()> {
        let Grid { blocks, threads, shared_bytes } = grid;
        let grid =
            sys::ferry_grid { struct_size: size_of::<sys::ferry_grid>(), blocks, threads, shared_bytes };
        args.iter().enumerate().try_for_each(|(index, arg)| kernel.check_argument(index, arg))?;
        check(with_raw(args, |args, count| unsafe {
            sys::ferry_kernel_launch(kernel.0, &grid, args, count, self.0)
        }))
    }
}
