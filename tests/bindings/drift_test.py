"""The bindings say what the C headers say. The C++ compiler judges the types, values and layouts."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEADERS = sorted((ROOT / "include/gpuferry").glob("*.h"))
C = re.sub(r"(?s)/\*.*?\*/", "", "".join(path.read_text() for path in HEADERS))
C = re.sub(r"(?ms)^static inline.*?^}", "", C)
FUNCTIONS = set(re.findall(r"\b(ferry_\w+)\(", C))
STRUCTS = {name: re.findall(r"(\w+)(?:\[\w+\])?;", body) for name, body in re.findall(r"struct (\w+) \{([^}]*)", C)}
NAMES = FUNCTIONS | set(re.findall(r"\b(?:ferry|FERRY)_\w+", C))

PRELUDE = """
#include <gpuferry/ferry.h>
#include <cstddef>
#include <type_traits>
template <class T> using Mutable = T *;
template <class T> using Const = const T *;
template <class T, int N> using Array = T[N];
template <class R, class... A> using Function = R(A...);
// What is left of a type in a language with neither const nor function pointers.
template <class T> struct Plain { using type = T; };
template <class T> struct Plain<T *> { using type = typename Plain<std::remove_const_t<T>>::type *; };
template <class R, class... A> struct Plain<R (*)(A...)> { using type = void *; };
template <class R, class... A> struct Plain<R(A...)> {
  using type = typename Plain<R>::type(typename Plain<A>::type...);
};
template <class T> using Exact = T;
template <class T> using Loose = typename Plain<T>::type;
"""


class Rust:
    file = ROOT / "bindings/rust/src/sys.rs"
    strictness = "Exact"
    words = {"u8": "uint8_t", "i32": "int32_t", "u32": "uint32_t", "i64": "int64_t", "u64": "uint64_t",
             "usize": "size_t", "c_char": "char", "c_int": "int", "c_void": "void", "": "void",
             "usize::MAX": "SIZE_MAX", "u64::MAX": "UINT64_MAX"}
    opaque = r"#\[repr\(C\)\]\npub struct (\w+)\(Opaque\);"
    alias = r"pub type (\w+) =\s*([^;]+);"
    constant = r"pub const (\w+): (\w+) = ([^;]+);"
    struct = r"#\[repr\(C\)\]\n#\[derive.*\npub struct (\w+) \{([^}]*)\}"
    function = r"pub fn (\w+)\(([^)]*)\)\s*(?:-> ([^;]+))?;"

    @staticmethod
    def fields(text):
        return re.findall(r"(\w+): ([^,]+)", text)

    @classmethod
    def type(cls, text):
        text = text.strip()
        if match := re.fullmatch(r"\*(mut|const) (.+)", text):
            return f"{'Const' if match[1] == 'const' else 'Mutable'}<{cls.type(match[2])}>"
        if match := re.fullmatch(r"\[(.+); (\d+)\]", text):
            return f"Array<{cls.type(match[1])}, {match[2]}>"
        if match := re.fullmatch(r'(?s)Option<\s*unsafe extern "C" fn\((.*)\)(?: -> (\w+))?,?\s*>', text):
            return f"Mutable<{signature(cls, match[1], match[2] or '')}>"
        return cls.words.get(text, text)


class Julia:
    file = ROOT / "bindings/julia/src/declarations.jl"
    strictness = "Loose"
    words = {"UInt8": "uint8_t", "Int32": "int32_t", "UInt32": "uint32_t", "Int64": "int64_t", "UInt64": "uint64_t",
             "Csize_t": "size_t", "Cchar": "char", "Cint": "int", "Cvoid": "void"}
    opaque = r"abstract type (\w+) end"
    alias = r"const (ferry_\w+) = (.+)"
    constant = r"const (FERRY_\w+) = (\w+)\((\w+)\)"
    struct = r"(?ms)^struct (\w+)$(.*?)^end"
    function = r"@api (\w+)\(([^)]*)\)::(.+)"

    @staticmethod
    def fields(text):
        return re.findall(r"(\w+)::(\w+(?:\{\S*\})?)", text)

    @classmethod
    def type(cls, text):
        if match := re.fullmatch(r"Ptr\{(.+)\}", text):
            return f"Mutable<{cls.type(match[1])}>"
        if match := re.fullmatch(r"NTuple\{(\d+),(.+)\}", text):
            return f"Array<{cls.type(match[2])}, {match[1]}>"
        return cls.words.get(text, text)


def signature(language, parameters, result):
    types = [result, *(kind for _, kind in language.fields(parameters))]
    return f"Function<{', '.join(map(language.type, types))}>"


def claims(language, text):
    """Each name that the text declares, with a condition in C++ that holds if it is right."""
    def same(theirs, ours):
        return f"std::is_same_v<{language.strictness}<{theirs}>, {language.strictness}<{ours}>>"

    for name in re.findall(language.opaque, text):
        yield name, "false" if name in STRUCTS else f"std::is_class_v<{name}>"
    for name, kind in re.findall(language.alias, text):
        yield name, same(name, language.type(kind))
    for name, kind, value in re.findall(language.constant, text):
        value = f"{language.type(value)}(-1)" if kind == "typemax" else f"{language.type(kind)}({language.type(value)})"
        yield name, f"uint64_t({name}) == uint64_t({value})"
    for name, parameters, result in re.findall(language.function, text):
        yield name, same(f"decltype({name})", signature(language, parameters, result))
    for name, body in re.findall(language.struct, text):
        fields = [(field, language.type(kind)) for field, kind in language.fields(body)]
        members = "".join(f"{kind} {field}; " for field, kind in fields)
        checks = [str([field for field, _ in fields] == STRUCTS.get(name)).lower(),
                  f"sizeof(Ours) == sizeof({name})", f"alignof(Ours) == alignof({name})"]
        for field, kind in fields:
            checks += [same(f"decltype({name}::{field})", kind),
                       f"offsetof(Ours, {field}) == offsetof({name}, {field})"]
        yield name, f"[] {{ struct Ours {{ {members}}}; return {' && '.join(checks)}; }}()"


def drifted(language, text):
    """The names that are wrong, missing or not in the headers."""
    found = list(claims(language, text))
    program = PRELUDE + "".join(f'#line 1 "{name}"\nstatic_assert({claim});\n' for name, claim in found)
    result = subprocess.run([os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", f"-I{ROOT}/include",
                             "-xc++", "-"], input=program, capture_output=True, text=True)
    wrong = set(re.findall(r"(?m)^(\w+):1:\d+: error", result.stderr))
    assert bool(wrong) == bool(result.returncode), result.stderr
    return wrong | (NAMES ^ {name for name, _ in found})


def code_of(*files):
    """Without its comments."""
    return re.sub(r'(?s)/\*.*?\*/|//[^\n]*|# [^\n]*|""".*?"""', "", "".join(path.read_text() for path in files))


class Declarations(unittest.TestCase):
    def test_they_match_the_headers(self):
        for language in Rust, Julia:
            with self.subTest(language.file):
                self.assertEqual(drifted(language, language.file.read_text()), set())

    def notices(self, language, mistakes):
        text = language.file.read_text()
        for right, wrong in mistakes.values():
            self.assertIn(right, text)
            text = text.replace(right, wrong, 1)
        self.assertEqual(drifted(language, text), set(mistakes))

    def test_each_kind_of_mistake_in_rust_is_noticed(self):
        self.notices(Rust, {
            "FERRY_ERR_RANGE": ("RANGE: ferry_status = 2", "RANGE: ferry_status = 3"),
            "FERRY_FOREVER": ("u64 = u64::MAX", "u32 = u64::MAX"),
            "ferry_version": ("pub fn ferry_version() -> u32;", ""),
            "ferry_last_error": ("ferry_last_error() -> *const", "ferry_last_error() -> *mut"),
            "ferry_event_wait": ("timeout_ns: u64", "timeout_ns: u32"),
            "ferry_release_fn": ("fn(user: *mut c_void)>", "fn()>"),
            "ferry_grid": ("    pub shared_bytes: u32,\n", ""),
            "ferry_device_info": ("[c_char; 32]", "[c_char; 31]"),
            "ferry_arg": ("#[repr(C)]\n#[derive(Clone, Copy, Debug)]\npub struct ferry_arg ", "pub struct ferry_arg "),
        })

    def test_each_kind_of_mistake_in_julia_is_noticed(self):
        self.notices(Julia, {
            "FERRY_F32": ("ferry_dtype(12)", "ferry_dtype(13)"),
            "FERRY_NEW": ("const FERRY_OK", "const FERRY_NEW = UInt32(1)\nconst FERRY_OK"),
            "ferry_access": ("ferry_access = UInt32", "ferry_access = UInt8"),
            "ferry_ctx_trim": ("ferry_ctx_trim(ctx::Ptr{ferry_ctx})", "ferry_ctx_trim(ctx::Ptr{ferry_stream})"),
            "ferry_stream_make": ("flags::UInt32, out::Ptr{Ptr{ferry_stream}}", "out::Ptr{Ptr{ferry_stream}}"),
            "ferry_copy": ("    src_offset::Csize_t\n    size::", "    size::Csize_t\n    src_offset::"),
        })


class Coverage(unittest.TestCase):
    def assert_uses_every_function(self, code, but=frozenset()):
        self.assertEqual(FUNCTIONS - set(re.findall(r"\w+", code)) - but, set())

    def test_cpp(self):
        self.assert_uses_every_function(code_of(ROOT / "include/gpuferry/ferry.hpp"))

    def test_rust(self):
        code = code_of(*set(Rust.file.parent.glob("*.rs")) - {Rust.file})
        self.assert_uses_every_function(code)
        self.assertNotRegex(code, r'extern "C" \{', "declare it in sys.rs")
        for name in NAMES:
            if name.startswith("FERRY_ERR_"):
                self.assertIn(f"= {name},", code)

    def test_julia(self):
        code = code_of(*set(Julia.file.parent.glob("*.jl")) - {Julia.file})
        put_together = {name for name in FUNCTIONS if name.endswith(("_retain", "_release"))}  # By handles.jl.
        self.assert_uses_every_function(code, but=put_together)
        self.assertNotRegex(code, r"ccall\W+ferry_", "declare it in declarations.jl")

    def test_the_versions_are_the_librarys(self):
        version = re.search(r"project\(gpuferry VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
        for manifest in "rust/Cargo.toml", "julia/Project.toml":
            self.assertIn(f'\nversion = "{version}"\n', (ROOT / "bindings" / manifest).read_text())
