#!/usr/bin/env bash
# usage: installed.sh TEST
# Tests of an installation that has been moved since, so that no absolute path in it can still work.

# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"

prefix=$PWD/moved/prefix
libdir=$prefix/$FERRY_LIBDIR
library=$libdir/libgpuferry.so.0
core_headers=("$FERRY_SOURCE_DIR"/include/gpuferry/*.h)
read -ra c_flags <<<"-std=c99 -pedantic -Wall -Wextra -Werror ${CFLAGS-}"

# expect_installed_library PROGRAM
expect_installed_library() {
  local loaded
  loaded=$(ldd "$1" | sed -n 's/^\slibgpuferry\.so\.0 => \(.*\) (0x.*/\1/p')
  [[ $loaded -ef $library ]] || fail "$1 loads '$loaded', not $library"
}

test_install() {
  rm -rf first moved
  "$CMAKE" --install "$FERRY_BINARY_DIR" --prefix "$PWD/first"
  mkdir moved
  mv first "$prefix"
  expect_match 'SONAME.*\[libgpuferry\.so\.0\]' readelf --dynamic "$library"
  if grep -rIlF -e "$FERRY_SOURCE_DIR/" -e "$FERRY_BINARY_DIR/" "$prefix"; then
    fail "these installed files name a folder of the build"
  fi
  if find "$prefix" -name '*.so*' ! -name 'libgpuferry.so*' ! -name 'libgpuferry_mpi.so*' -o -name '*.a' | grep .; then
    fail "these libraries should not be installed"
  fi
}

test_command() {
  expect_installed_library "$prefix/bin/gpuferry"
  expect_match "^gpuferry $FERRY_VERSION\$" "$prefix/bin/gpuferry" --version
  expect_match '^1 of 1 pairs passed' "$prefix/bin/gpuferry" check host
}

test_pkg_config() {
  export PKG_CONFIG_LIBDIR=$libdir/pkgconfig PKG_CONFIG_PATH=
  expect_match "^$FERRY_VERSION\$" pkg-config --modversion gpuferry
  local flags
  # shellcheck disable=SC2162 # pkg-config escapes the spaces in a path, and read undoes that.
  read -a flags <<<"$(pkg-config --cflags --libs gpuferry)"
  "$CC" "${c_flags[@]}" "$FERRY_SOURCE_DIR/examples/hello.c" "${flags[@]}" -o by_pkg_config
  export LD_LIBRARY_PATH=$libdir:$LD_LIBRARY_PATH
  expect_installed_library by_pkg_config
  expect_hello ./by_pkg_config
}

test_find_package() {
  build_and_run_consumer by_find_package find_package -DCMAKE_PREFIX_PATH="$prefix" -DVERSION="$FERRY_VERSION"
  expect_installed_library by_find_package/hello
}

test_dlopen() {
  "$CC" "${c_flags[@]}" -I"$prefix/include" "$here/by_dlopen.c" -ldl -o by_dlopen
  ./by_dlopen "$library"
}

# expect_exports LIBRARY NAME_PREFIX [COMPILER_OPTION...]
# The functions are those of the headers that the standard input includes.
expect_exports() {
  local declared exported
  declared=$("$CC" -E -P "${@:3}" -x c - | sed '/^static inline/,/^}/d' | grep -Eo "\\b$2\\w+\\(" | tr -d '(' | sort -u) ||
    fail "no function was found in the headers"
  # Type A is the version node itself. A function with no version keeps a mark that the diff then shows.
  exported=$(nm --dynamic --defined-only --with-symbol-versions "$1" |
    awk '$2 != "A" { if (!sub(/@@GPUFERRY_[0-9.]+$/, "", $3)) $3 = $3 " (no version)"; print $3 }' | sort)
  diff --label declared --label exported -u <(echo "$declared") <(echo "$exported") ||
    fail "the library must export what the headers declare, with a version, and nothing else"
}

test_symbols() {
  printf '#include <gpuferry/%s>\n' "${core_headers[@]##*/}" | expect_exports "$library" ferry_ -I"$prefix/include"
}

# run_mpi_consumer LANGUAGE PATTERN
run_mpi_consumer() {
  CXXFLAGS=${CFLAGS-} FFLAGS=${CFLAGS-} configure_afresh "$here/mpi_consumer" "mpi_in_$1" -DLANGUAGE="$1" \
    -DCMAKE_PREFIX_PATH="$prefix" -DSOURCE="$FERRY_SOURCE_DIR"
  build "mpi_in_$1" --clean-first
  expect_installed_library "mpi_in_$1/program"
  expect_match "$2" "$MPIEXEC" -n 2 "mpi_in_$1/program"
}

test_mpi() {
  export PKG_CONFIG_LIBDIR=$libdir/pkgconfig PKG_CONFIG_PATH='' FERRY_DEVICE=host
  local cflags libs
  # shellcheck disable=SC2162 # As above.
  read -a cflags <<<"$(pkg-config --cflags gpuferry-mpi)" && read -a libs <<<"$(pkg-config --libs gpuferry-mpi)"
  expect_exports "$libdir/libgpuferry_mpi.so.0" ferry_mpi_ "${cflags[@]}" <<<'#include <gpuferry/mpi.h>'
  "$CXX" -std=c++17 -pedantic -Wall -Wextra -Werror "${cflags[@]}" -fsyntax-only -x c++ "$prefix/include/gpuferry/mpi.h"

  run_mpi_consumer C '^equal'
  run_mpi_consumer CXX '^status 0$'
  if ! command -v gfortran >/dev/null; then
    echo "SKIPPED: a project in Fortran, which needs gfortran"
  else
    run_mpi_consumer Fortran '^status 0$'
  fi

  "$CC" "${c_flags[@]}" "${cflags[@]}" "$FERRY_SOURCE_DIR/examples/halo.c" "${libs[@]}" -o mpi_by_pkg_config
  LD_LIBRARY_PATH=$libdir expect_match '^equal' "$MPIEXEC" -n 2 ./mpi_by_pkg_config
}

test_dependencies() {
  local file loaded
  while IFS= read -r file; do
    loaded=$(ldd "$file" | awk '{ print $1 }')
    grep -q '^libc\.' <<<"$loaded" || fail "ldd cannot read $file"
    if grep -Ei 'cuda|nvidia|nvrtc|opencl|pocl|hsa|rocm|libmpi' <<<"$loaded"; then
      fail "$file is linked to MPI or a vendor's library"
    fi
  done < <(echo "$library" && find "$prefix" -type f -path '*/bin/*')
}

test_headers() {
  diff -r --exclude=mpi.h "$FERRY_SOURCE_DIR/include" "$prefix/include" || fail "these are not the public headers"
  local header program
  for header in "${core_headers[@]}"; do
    program=$(printf '#include <gpuferry/%s>\n' "${header##*/}"{,}) # Twice, to try its guard.
    "$CC" "${c_flags[@]}" -Wstrict-prototypes -I"$prefix/include" -fsyntax-only -x c - <<<"$program"
    "$CXX" -std=c++17 -pedantic -Wall -Wextra -Werror -I"$prefix/include" -fsyntax-only -x c++ - <<<"$program"
  done
}

"test_$1"
