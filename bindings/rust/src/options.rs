//! The compiler options that safe code may give. Others can load a plugin, name a program for the compiler to
//! run, or link code into a kernel that runs as soon as it is loaded.

use crate::error::{Error, ErrorKind, Result};

/// Their value is joined on, or is the next option.
const WITH_VALUE: [&str; 9] = [
    "-D",
    "-U",
    "-I",
    "-isystem",
    "-iquote",
    "-include",
    "--define-macro",
    "--include-path",
    "--pre-include",
];

/// How those begin that only choose a target, a dialect, optimisations or warnings.
const SETTINGS: [&str; 46] = [
    "-O",
    "-W",
    "-cl-",
    "-std=",
    "-march=",
    "-mtune=",
    "-mcpu=",
    "-mavx",
    "-mbmi",
    "-mf16c",
    "-msse",
    "-mfma",
    "-mno-",
    "-mcumode",
    "-mwavefrontsize",
    "-munsafe-fp-atomics",
    "-ffast-math",
    "-ffp-contract=",
    "-fassociative-math",
    "-ffinite-math-only",
    "-freciprocal-math",
    "-funsafe-math-optimizations",
    "-ftree-vectorize",
    "-funroll-loops",
    "-fwrapv",
    "-fno-fast-math",
    "-fno-math-errno",
    "-fno-signed-zeros",
    "-fno-strict-aliasing",
    "-fno-trapping-math",
    "-fno-tree-vectorize",
    "-fno-unroll-loops",
    "-pedantic",
    "-arch=",
    "-dopt=",
    "-device-debug",
    "-fmad=",
    "-ftz=",
    "-prec-",
    "-maxrregcount=",
    "-use_fast_math",
    "-lineinfo",
    "-generate-line-info",
    "-gpu-architecture=",
    "-restrict",
    "-extra-device-vectorization",
];

fn is_setting(option: &str) -> bool {
    // NVRTC's long options have two dashes. With no comma, -W cannot reach the linker or the assembler.
    let short = option.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(option);
    let is_one_word = option.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=.+".contains(&byte));
    ["-g", "-G", "-w"].contains(&option)
        || (is_one_word && SETTINGS.iter().any(|start| short.starts_with(start)))
}

/// OpenCL splits its options at spaces, so a value could hold more of them. A definition never gets there.
fn is_plain_value(name: &str, value: &str) -> bool {
    let starts_option = |word: &str| word.trim_start_matches(['"', '\'', '\\']).starts_with(['-', '@']);
    name == "-D" || !value.split_whitespace().any(starts_option)
}

pub(crate) fn check_safe(options: &[&str]) -> Result<()> {
    let mut rest = options.iter().map(|option| option.trim());
    while let Some(option) = rest.next() {
        let safe = match WITH_VALUE.iter().find(|&name| option.starts_with(name)) {
            Some(&name) if option == name => is_plain_value(name, rest.next().unwrap_or_default()),
            Some(&name) => is_plain_value(name, &option[name.len()..]),
            None => option.is_empty() || is_setting(option),
        };
        if !safe {
            let message = format!(
                "the option {option:?} is not known to be safe, and some make the compiler run other code; \
                 pass it to kernel_unchecked or native_kernel_unchecked"
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
    }
    Ok(())
}
