#!/usr/bin/env bash
# usage: install.sh TEST
# Installs the package in one of the ways that users do, into a fresh environment outside the checkout, and uses it.

# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/../package/common.sh"

wheels=$PWD/wheel # test_wheel leaves one here for the others.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
unset PYTHONPATH
export TMPDIR=$work PIP_DISABLE_PIP_VERSION_CHECK=1
IFS=, read -ra devices <<<"$FERRY_TEST_DEVICES"

python_release() { bash -c 'source "$0" && provide_python_release "$1"' "$FERRY_SOURCE_DIR/scripts/common.sh" "$1"; }

make_repository() {
  mkdir repository
  tar -C "$FERRY_SOURCE_DIR" -c --exclude=./.git --exclude=./build --exclude='./build-*' --exclude=target . |
    tar -C repository -x
  git -C repository init --quiet
  git -C repository add --all
  git -C repository -c user.name=test -c user.email=test@example.com commit --quiet --no-verify --message test
}

# install PYTHON REQUIREMENT...
install() {
  "$1" -m venv --clear --without-pip fresh
  "$PYTHON" -m pip --python fresh/bin/python install --quiet --no-compile "${@:2}"
}

check_installed() { fresh/bin/python "$FERRY_SOURCE_DIR/tests/python/installed_package.py" "$@"; }

# Under without_toolkit.sh. The sdist is the checkout less what it must do without.
test_source() {
  make_repository
  "$PYTHON" -m build --outdir dist --sdist repository >/dev/null
  local sdist=(dist/*.tar.gz)
  install "$PYTHON" "${sdist[0]}"
  check_installed cuda:0 host
  expect_match 'The default device is cuda:0' fresh/bin/gpuferry check
  expect_match "left out: .*gpuferry\[cuda\]" fresh/bin/gpuferry check cuda:0
  expect_match 'to cuda:0 .* and back' fresh/bin/python repository/examples/model_round_trip.py "$FERRY_MODEL_FILE"

  "$PYTHON" -m pip --python fresh/bin/python install --quiet --no-compile 'gpuferry[cuda]'
  check_kernels
  "$PYTHON" -m pip --python fresh/bin/python uninstall --quiet --yes cuda-pathfinder # As beside PyTorch.
  check_kernels
}

check_kernels() {
  expect_match 'kernel on cuda:0 +ok' fresh/bin/gpuferry check cuda:0
  fresh/bin/python - <<'END'
import sys
import gpuferry as gf

ctx = gf.Context()
a = ctx.to_device([0.0, 0.0], dtype="f4")
source = '#include <cuda_fp16.h>\nextern "C" __global__ void k(float *a) { a[threadIdx.x] = sizeof(__half); }'
ctx.kernel(source, "k", kind="native")[1, 2](a)
assert a.copy_to_host().tolist() == [2, 2]
assert any(sys.prefix in line for line in open("/proc/self/maps") if "libnvrtc.so" in line)
END
}

# A backend that was asked for, and that cannot be built, stops pip with the way out.
test_missing_headers() {
  if "$PYTHON" -m pip wheel --no-deps "$FERRY_SOURCE_DIR" -C cmake.define.FERRY_WITH_HSA=ON \
    -C cmake.define.CMAKE_IGNORE_PATH="$HSA_HEADERS" &>log; then
    fail "it was built without the backend"
  fi
  expect_match 'apt-get install libhsa-runtime-dev' cat log
  expect_match 'add -C cmake.define.FERRY_WITH_HSA=OFF' cat log
}

test_git_on_python_3_10() {
  make_repository
  install "$(python_release 3.10)" "git+file://$work/repository"
  check_installed "${devices[@]}"
}

# Under without_toolkit.sh.
test_wheel() {
  rm -rf "$wheels"
  expect_match '/gpuferry-[0-9.]+-cp312-abi3-manylinux_[0-9a-z_]+\.whl$' "$FERRY_SOURCE_DIR/scripts/wheel" "$wheels"
}

test_wheel_on_later_python() {
  install "$(python_release 3.14)" "$wheels"/*.whl
  FERRY_HAS_MPI='' check_installed "${devices[@]}"
}

# The bundle is moved and run from elsewhere, by a Python that has only NumPy and pytest.
test_gpu_check() {
  "$FERRY_SOURCE_DIR/scripts/gpu-check" --pack packed --build "$FERRY_BINARY_DIR" --wheel "$wheels"/*.whl
  local bundle='a [bundle]: é'
  mv packed "$bundle"
  [[ ! $(find "$bundle" -type l) ]] || fail "the bundle has symbolic links"
  (($(du -sb "$bundle" | cut -f1) < 40 << 20)) || fail "the bundle has 40 MiB or more"
  install "$(python_release 3.12)" numpy pytest
  mkdir elsewhere
  (cd elsewhere && ../fresh/bin/python "../$bundle/gpu-check" --report ../report.md --model-file "$FERRY_MODEL_FILE" \
    --seconds 1100 --part-seconds 600)
  [[ ! $(find "$bundle" elsewhere -type f -newer fresh/pyvenv.cfg) ]] || fail "it wrote more than its report"

  # All else must have passed. The simulator has no virtual memory nor the host's page tables, and runs no framework.
  diff - <(sed -n 's/^- \*\*\(.*\):\*\*/\1:/p' report.md) <<'END' || fail "see the report above"
Skipped: bench.torch, bench.layouts_torch, python.torch, python.cupy, python.numba, python.jax
Partly skipped: routes.pageable_access, bench.files, adoption
END
  expect_match 'Python 3\.12' cat report.md
  local row
  for row in '64 B pageable write and launch' 'chain of short launches' 'launch and 4 B read' \
    '.* to pinned, indexed / large copy' 'bfloat16 to float8_e4m3fn, .*'; do
    expect_match "^\| $row \| .*[0-9] \|" cat report.md
  done
  expect_match '^\| warm checkpoint of .* GB/s \|' cat report.md
  (($(grep -c 'copies/s, cuMemcpyDtoDAsync' report.md) >= 20)) || fail "the sweep has fewer than 20 layouts"

  # Neither skips in colour nor a missing piece may pass.
  local check=(fresh/bin/python "$bundle/gpu-check" --report report.md --only)
  FORCE_COLOR=1 FERRY_CC=no-such-compiler expect_match 'python.kernels \| partly skipped' "${check[@]}" python.kernels
  rm "$bundle/bin/ferry_sharing"
  ! "${check[@]}" sharing || fail "a bundle that lacks a program passed"
}

"test_$1"
