"""The check of the ABI, on a small library of the same shape as gpuferry: what fails it, and what does not."""

import shutil
import sys
import unittest

from programs import SOURCE_DIR, ProgramTest

FILES = {
    "include/ferry.h": """
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
enum { FERRY_OK, FERRY_ERR_RANGE };
#define FERRY_WHOLE SIZE_MAX
typedef int32_t ferry_status;
typedef struct ferry_ctx ferry_ctx;
typedef struct ferry_info { size_t struct_size; char name[16]; uint32_t a; uint32_t b; uint32_t last; } ferry_info;
typedef struct ferry_arg { uint64_t kind; } ferry_arg;
typedef void (*ferry_fn)(void *user);
ferry_status ferry_get(ferry_ctx *ctx, ferry_info *info, uint32_t flags);
ferry_status ferry_call(ferry_fn fn, const ferry_arg *args);
#ifdef __cplusplus
}
#endif
""",
    "library.cpp": """
#include <ferry.h>
struct ferry_ctx { int secret; };
ferry_status ferry_get(ferry_ctx *ctx, ferry_info *info, uint32_t flags) { return ctx->secret; }
ferry_status ferry_call(ferry_fn fn, const ferry_arg *args) { return 0; }
""",
    "exports.map": "VERSION_1 { global: ferry_*; local: *; };",
}
GROWTH = {"uint32_t last;": "uint32_t last; uint64_t more;"}


@unittest.skipUnless(shutil.which("abidw") and shutil.which("g++"), "it needs abigail-tools and g++")
class Abi(ProgramTest):
    def setUp(self):
        super().setUp()
        (self.folder / "include").mkdir()
        self.compare({}, "--update")

    def compare(self, edits, *options, debug="-g", status=0):
        for old in edits:
            self.assertIn(old, "".join(FILES.values()))
        for name, text in FILES.items():
            for old, new in edits.items():
                text = text.replace(old, new)
            (self.folder / name).write_text(text)
        self.run_program(shutil.which("g++"), debug, "-shared", "-fPIC", "-Iinclude", "library.cpp",
                         "-Wl,--version-script=exports.map", "-o", "library.so")
        return self.run_program(sys.executable, SOURCE_DIR / "tests/abi/compare.py", "library.so", "include", ".",
                                *options, status=status).stderr

    def test_additions_and_private_changes_pass(self):
        for edits in [
            {},
            {"struct ferry_ctx {": 'extern "C" void ferry_new(void) {}\nstruct ferry_ctx {'},
            {"FERRY_ERR_RANGE": "FERRY_ERR_RANGE, FERRY_ERR_NEW", "#define": "#define FERRY_NEW 1\n#define"},
            GROWTH,
            {"int secret;": "long more; int secret;", "flags": "options"},
        ]:
            with self.subTest(edits):
                self.assertEqual(self.compare(edits), "")

    def test_every_other_change_fails_and_is_named(self):
        for edits, named in [
            ({"ferry_call": "ferry_run"}, "Removed function"),
            ({"uint32_t flags": "uint64_t flags"}, "ferry_get"),
            ({"uint32_t flags": "uint32_t flags, int more"}, "ferry_get"),
            ({"int32_t ferry_status": "int64_t ferry_status"}, "ferry_status"),
            ({"void *user": "void *user, int more"}, "ferry_fn"),
            ({"VERSION_1": "VERSION_2"}, "VERSION_1"),
            ({"uint64_t kind;": "uint64_t kind; uint64_t more;"}, "ferry_arg"),
            ({"name[16]": "name[32]"}, "ferry_info"),
            ({" uint32_t last;": ""}, "ferry_info"),
            ({"uint32_t a;": "uint32_t renamed;"}, "ferry_info"),
            ({"uint32_t a;": "uint64_t first; uint32_t a;"}, "ferry_info"),
            ({"uint32_t last;": "uint32_t last; uint32_t in_padding;"}, "in_padding"),
            ({"uint32_t a; uint32_t b;": "uint32_t b; uint32_t a;", **GROWTH}, "ferry_info"),
            ({"uint32_t a;": "float a;", **GROWTH}, "ferry_info"),
            ({"FERRY_OK,": "FERRY_OK, FERRY_ERR_NEW,"}, "FERRY_ERR_RANGE was 1, and is now 2"),
            ({", FERRY_ERR_RANGE": ""}, "FERRY_ERR_RANGE was 1, and is now gone"),
            ({"SIZE_MAX": "UINT32_MAX"}, "FERRY_WHOLE was SIZE_MAX, and is now UINT32_MAX"),
        ]:
            with self.subTest(edits):
                self.assertIn(named, self.compare(edits, status=1))

    def test_an_update_protects_an_addition(self):
        self.compare(GROWTH, "--update")
        self.assertIn("more", self.compare({}, status=1))

    def test_a_library_without_debug_information_is_refused(self):
        self.assertIn("no debug information", self.compare({}, debug="-g0", status=1))
