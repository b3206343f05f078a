#!/usr/bin/env bash
# Installs a wheel, an sdist and a git URL, each into a fresh environment outside the checkout, and uses them.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
# Every build is in build/ of a folder just under this one, so that ccache sees the same paths.
export TMPDIR=$work CCACHE_BASEDIR=$work SKBUILD_BUILD_DIR=build PIP_DISABLE_PIP_VERSION_CHECK=1

mkdir repository
tar -C "$FERRY_SOURCE_DIR" -c --exclude=./.git --exclude=./build --exclude='./build-*' --exclude=target . |
  tar -C repository -x
git -C repository init --quiet
git -C repository add --all
git -C repository -c user.name=test -c user.email=test@example.com commit --quiet --no-verify --message test

"$PYTHON" -m build --outdir dist --sdist repository >/dev/null
"$PYTHON" -m pip wheel --quiet --no-deps --wheel-dir dist ./repository
rm -rf repository/build

for source in dist/*.whl dist/*.tar.gz "git+file://$work/repository"; do
  echo "== $source ($SECONDS s in)"
  "$PYTHON" -m venv --clear --without-pip fresh
  "$PYTHON" -m pip --python fresh/bin/python install --quiet --no-compile "$source"

  fresh/bin/gpuferry info | tee info.log | grep -x "gpuferry $FERRY_VERSION"
  fresh/bin/python - <<'END'
import importlib.metadata, os, pathlib, sys
import gpuferry as gf

package = pathlib.Path(gf.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert gf.__version__ == importlib.metadata.version("gpuferry") == os.environ["FERRY_VERSION"]
assert (package / "py.typed").is_file() and (package / "_core.pyi").is_file()
loaded = {line.split()[-1] for line in open("/proc/self/maps") if "libgpuferry" in line}
assert loaded == {str((package / "lib/libgpuferry.so.0").resolve())}, loaded
assert "libmpi" not in open("/proc/self/maps").read()
if os.environ.get("FERRY_HAS_MPI"):
    import gpuferry.mpi
    assert str((package / "lib/libgpuferry_mpi.so.0").resolve()) in open("/proc/self/maps").read()
for name in os.environ["FERRY_TEST_DEVICES"].split(","):
    assert name in pathlib.Path("info.log").read_text()
    assert gf.Context(name).to_device([1, 2, 3])[1:].copy_to_host().tolist() == [2, 3]
END
done
