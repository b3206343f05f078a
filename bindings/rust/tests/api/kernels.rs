use crate::{assert_fails, on_each_device};
use gpuferry::{sys, Arg, Context, ErrorKind, Grid, Kernel, Pod, Result, Stream};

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

#[derive(Clone, Copy)]
#[repr(C)]
struct Point {
    x: i32,
}
// SAFETY: it is one integer.
unsafe impl Pod for Point {}

#[test]
fn a_kernel_names_its_parameters_and_refuses_other_types() {
    with_each_kernel(|ctx, stream, add| {
        let declared = add.parameters()?;
        let declared: Vec<_> =
            declared.iter().map(|p| (p.name.as_str(), p.dtype, p.is_pointer, p.is_const, p.size)).collect();
        let (int, long) = (Some(sys::FERRY_I32), Some(sys::FERRY_U64));
        assert_eq!(
            declared,
            [
                ("dst", int, true, false, None),
                ("src", int, true, true, None),
                ("n", long, false, false, Some(8))
            ]
        );

        let (result, floats) = (ctx.upload(&[0])?, ctx.upload(&[1.0_f32])?);
        let launch = |src, count| {
            unsafe { stream.launch(add, Grid::covering(1, 64), &[Arg::output(&result), src, count]) }?;
            Ok(result.to_vec()?[0])
        };
        let one = || Arg::value(&1_usize);
        assert_fails(launch(Arg::input(&floats), one()), ErrorKind::Invalid, "(src)");
        assert_fails(
            launch(Arg::input(&floats), one()),
            ErrorKind::Invalid,
            "int32, but it was given an array of f32",
        );
        assert_fails(launch(Arg::host_input(&[Point { x: 4 }]), one()), ErrorKind::Invalid, "Point");
        assert_fails(launch(Arg::input(&result), Arg::value(&1.0_f64)), ErrorKind::Invalid, "a value of f64");
        assert_eq!(result.to_vec()?, [0]);

        assert_eq!(launch(Arg::host_input(&[[7_u32, 8]]), Arg::value(&1_i64))?, 17);
        assert_eq!(launch(Arg::host_input(&[Point { x: 4 }]).untyped(), one())?, 14);
        let bits = floats.cast::<i32>()?;
        unsafe {
            stream.launch(add, Grid::covering(1, 64), &[Arg::output(&result), Arg::input(&bits), one()])
        }?;
        assert_eq!(result.to_vec()?, [0x3F80_000A]);
        Ok(())
    });
}

#[test]
fn misaligned_numbers_work_and_misaligned_structs_are_refused() {
    const MOVE: &str = "typedef struct { int32_t x; } Point;
        FERRY_KERNEL void move_on(FERRY_GLOBAL Point *point) { point->x += 1; }";
    with_each_kernel(|ctx, stream, add| {
        let bytes = ctx.upload(&[9_u8, 1, 0, 0, 0, 9, 9, 9, 5, 0, 0, 0])?;
        let (odd, even) = (bytes.view(1..5)?, bytes.view(8..)?);
        let numbers = odd.cast::<i32>()?;
        let args = [Arg::inout(&numbers), Arg::input(&numbers), Arg::value(&1_u64)];
        unsafe { stream.launch(add, Grid::covering(1, 64), &args) }?;

        let move_on = ctx.kernel(MOVE, "move_on", &[])?;
        let launch =
            |point: Arg<'_, 'static>| unsafe { stream.launch(&move_on, Grid::covering(1, 1), &[point]) };
        assert_fails(
            launch(Arg::inout(&odd.cast::<Point>()?)),
            ErrorKind::Invalid,
            "argument 0 is misaligned",
        );
        launch(Arg::inout(&even.cast::<Point>()?))?;
        assert_eq!(bytes.to_vec()?, [9, 11, 0, 0, 0, 9, 9, 9, 6, 0, 0, 0]);
        Ok(())
    });
}

#[test]
fn safe_code_cannot_give_options_that_run_other_code() {
    with_each_kernel(|ctx, _, _| {
        for option in [
            "-fplugin=none.so",
            "-Wl,-init,add",
            "-wrapper",
            "-B.",
            "-specs=none",
            "@none",
            "none.c",
            "-Xclang",
            "-O2 -Xclang",
            "-I. -Xclang",
            "-I. @none",
            "-fprofile-arcs",
            "-mllvm",
        ] {
            assert_fails(
                ctx.kernel(ADD, "add", &["-DSTEP=1", option]),
                ErrorKind::Invalid,
                "kernel_unchecked",
            );
            assert_fails(ctx.native_kernel("", "add", &[option]), ErrorKind::Invalid, option);
        }
        if ctx.device()?.driver == "host" {
            ctx.kernel(ADD, "add", &["-D", "STEP=2 -1", "-I", ".", "-O1", "-Wall", "-ffast-math"])?;
            ctx.kernel(ADD, "add", &["-DSTEP=1", "-fno-signed-zeros", "-ftree-vectorize"])?;
            unsafe { ctx.kernel_unchecked(ADD, "add", &["-DSTEP=1", "-fno-inline"]) }?;
        }
        Ok(())
    });
}

/// Any of these would end the process if it ran.
#[test]
fn compiling_runs_none_of_a_kernels_code() {
    const STOP: &str = "void stop(void) { __builtin_trap(); }";
    with_each_kernel(|ctx, _, _| {
        for early in [
            format!("__attribute__((constructor)) {STOP}"),
            format!("__attribute__((__destructor__)) {STOP}"),
            format!("#define EARLY(a, b) __attribute__((a##b))\nEARLY(cons, tructor) {STOP}"),
            format!("{STOP}\nvoid chosen(void) __attribute__((ifunc(\"stop\")));"),
            format!("{STOP}\n__asm__(\".section .init_array\\n.quad stop\\n.text\");"),
        ] {
            let made = ctx.kernel(&format!("{early}\n{ADD}"), "add", &["-DSTEP=1"]);
            assert_eq!(made.unwrap_err().kind(), ErrorKind::Compile, "{early}");
        }
        Ok(())
    });
}

#[test]
fn opencl_text_that_could_run_as_a_cpu_loads_it_is_refused() {
    const SET: &str =
        "// No constructor here.\n#pragma OPENCL FP_CONTRACT OFF\n#define FIVE 5 /* Nor a ## or\n an asm. */
        __kernel __attribute__((reqd_work_group_size(1, 1, 1))) void set(__global int *out) { *out = FIVE; }";
    on_each_device(|ctx, _| {
        let device = ctx.device()?;
        if device.driver != "opencl" || device.is_gpu {
            return Ok(());
        }
        ctx.native_kernel(SET, "set", &["-DSIX=6", "-cl-mad-enable"])?;
        for (text, option, found) in [
            ("__attribute__((constructor)) void early(void) {}", "", "constructor"),
            ("__attribute__((cons\\ \ntructor)) void early(void) {}", "", "constructor"),
            (
                "constant char s[] = \"/*\"; __attribute__((destructor)) void late(void) {} // */",
                "",
                "destructor",
            ),
            ("__attribute__((EARLY)) void early(void) {}", "-DEARLY=constructor", "constructor"),
            ("#define JOIN(a, b) a##b", "", "##"),
            ("void _init(void) {}", "", "_init"),
            ("__asm__(\"\");", "", "__asm__"),
            ("/* */ # /* */ include \"other.h\"", "", "include"),
            ("#pragma clang diagnostic push", "", "clang"),
            ("", "-cl-std=CLC++", "CLC++"),
        ] {
            assert_fails(
                ctx.native_kernel(&format!("{text}\n{SET}"), "set", &[option]),
                ErrorKind::Invalid,
                found,
            );
        }
        unsafe { ctx.native_kernel_unchecked(&format!("#define JOIN(a, b) a##b\n{SET}"), "set", &[]) }?;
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
