use crate::{assert_fails, on_each_device};
use gpuferry::{Arg, Context, ErrorKind, Grid, Kernel, Result, Stream};

const ADD: &str = "
FERRY_KERNEL void add(FERRY_GLOBAL int32_t *dst, FERRY_GLOBAL const int32_t *src, uint64_t n) {
  uint64_t i = ferry_global_id(0);
  if (i < n && src[i] < 0) ferry_fail(42);
  if (i < n) dst[i] = src[i] + STEP;
}";

fn with_each_kernel(test: impl Fn(&Context, &Stream, &Kernel) -> Result<()>) {
    on_each_device(|ctx, stream| match ctx.kernel(ADD, "add", &["-DSTEP=10"]) {
        Err(error)
            if error.kind() == ErrorKind::Unsupported && std::env::var("CI").as_deref() != Ok("true") =>
        {
            println!("SKIPPED: {error}");
            Ok(())
        }
        kernel => test(ctx, stream, &kernel?),
    });
}

#[test]
fn kernels_take_buffers_host_memory_and_values() {
    with_each_kernel(|ctx, stream, add| {
        let (sent, mut got, mut both) = ([1, 2, 3], [0; 3], [7; 3]);
        let (middle, grid) = (ctx.alloc::<i32>(3)?, Grid::covering(3, 64));
        stream.scope(|scope| unsafe {
            scope.launch(add, grid, &[Arg::output(&middle), Arg::host_input(&sent), Arg::value(&3_u64)])?;
            let tail = middle.slice(1..)?;
            stream.launch(add, grid, &[Arg::inout(&tail), Arg::input(&tail), Arg::value(&2_u64)])?;
            scope.launch(
                add,
                grid,
                &[Arg::host_output(&mut got), Arg::input(&middle), Arg::value(&3_u64)],
            )?;
            scope.launch(add, grid, &[Arg::host_inout(&mut both), Arg::input(&middle), Arg::value(&1_u64)])
        })?;
        assert_eq!((got, both), ([21, 32, 33], [21, 7, 7]));
        assert_eq!(&add.context(), ctx);
        Ok(())
    });
}

#[test]
fn failures_carry_the_librarys_message() {
    with_each_kernel(|ctx, stream, add| {
        assert_fails(ctx.kernel(ADD, "add", &["-DSTEP=no_such_name"]), ErrorKind::Compile, "no_such_name");
        assert_fails(ctx.kernel(ADD, "add\0", &[]), ErrorKind::Invalid, "NUL");
        assert_fails(unsafe { ctx.binary_kernel(&[], "add") }, ErrorKind::Invalid, "empty");
        let buffer = ctx.upload(&[-1])?;
        let args = [Arg::inout(&buffer), Arg::input(&buffer), Arg::value(&1_u64)];
        let too_wide = Grid::covering(1, add.max_threads()? + 1);
        assert_fails(unsafe { stream.launch(add, too_wide, &args) }, ErrorKind::Invalid, "threads");
        unsafe { stream.launch(add, Grid::covering(1, 64), &args) }?;
        assert_fails(buffer.to_vec(), ErrorKind::Kernel, "42");
        Ok(())
    });
}

#[test]
fn native_sources_and_binaries_are_loaded() {
    const OPENCL: &str = "kernel void set(global int *out) { *out = 5; }";
    const PTX: &str = ".version 6.0\n.target sm_52\n.address_size 64
        .visible .entry set(.param .u64 out) {
          .reg .b64 %rd<2>; .reg .b32 %r<2>;
          ld.param.u64 %rd1, [out]; mov.u32 %r1, 5; st.u32 [%rd1], %r1; ret;
        }";
    on_each_device(|ctx, stream| {
        let set = match ctx.device()?.driver.as_str() {
            "opencl" => ctx.native_kernel(OPENCL, "set", &[])?,
            "cuda" => unsafe { ctx.binary_kernel(PTX.as_bytes(), "set") }?,
            _ => return Ok(()),
        };
        let buffer = ctx.alloc_zeroed::<i32>(1)?;
        unsafe { stream.launch(&set, Grid::covering(1, 1), &[Arg::output(&buffer)]) }?;
        assert_eq!(buffer.to_vec()?, [5]);
        Ok(())
    });
}

#[test]
fn a_grid_covers_its_count() {
    let blocks = [0, 1, 64, 65, u64::MAX].map(|count| Grid::covering(count, 64).blocks[0]);
    assert_eq!(blocks, [0, 1, 1, 2, 1 << 58]);
}
