#!/usr/bin/env bash
# Uses Strata in each way that it can be installed, outside the checkout. It needs no GPU.
#
#   tests/install/run.sh BUILD_DIRECTORY [prefix] [subproject] [wheel]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

[[ -f ${1:-}/build.ninja ]] || die "name a build folder"
built=$(realpath "$1")
consumer=$root/tests/install/consumer
"$root/scripts/deps.sh" install
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset LD_LIBRARY_PATH PYTHONPATH

# Shows a command's output only if it fails.
quietly() {
  "$@" &>"$scratch/log" || { cat "$scratch/log"; die "failed: $*"; }
}

# expect PATTERN COMMAND...
expect() {
  quietly "${@:2}"
  grep -qE "$1" "$scratch/log" || { cat "$scratch/log"; die "no '$1' in the output of ${*:2}"; }
}

run_consumers() {
  expect '^1000 bytes$' "$1/c_consumer"
  expect '^1000 bytes$' "$1/cpp_consumer"
}

check_prefix() {
  quietly meson install -C "$built" --no-rebuild --destdir "$scratch/staged"
  local pc libdir prefix flags header
  pc=$(find "$scratch/staged" -name strata.pc)
  libdir=$(dirname "$(dirname "$pc")")
  prefix=$scratch/staged$(sed -n 's/^prefix=//p' "$pc")
  export PKG_CONFIG_PATH=$libdir/pkgconfig

  expect 'SONAME +libstrata\.so\.0$' objdump -p "$libdir/libstrata.so"
  quietly ls "$libdir/libstrata_cupy.so"
  expect sim "$prefix/bin/strata" info --backend=sim
  expect "$libdir/libstrata_preload" "$prefix/bin/strata" run -- printenv LD_PRELOAD

  read -ra flags < <(pkg-config --define-variable=prefix="$prefix" --cflags --libs strata)
  quietly cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$consumer/consumer.c" "${flags[@]}" -o c_consumer
  quietly c++ -std=c++17 -Wall -Wextra -Werror "$consumer/consumer.cc" "${flags[@]}" -o cpp_consumer
  LD_LIBRARY_PATH=$libdir run_consumers .
  while read -r header; do
    quietly c++ -std=c++20 -E "${flags[0]}" "$header" -o /dev/null # It needs no private header.
  done < <(find "$prefix/include" -name '*.h' ! -name thrust.h ! -name cuda_resource.h)

  quietly cmake -S "$consumer" -B cmake -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  quietly build cmake
  run_consumers cmake
}

check_subproject() {
  cp -r "$consumer" parent
  mkdir parent/subprojects
  ln -s "$root" parent/subprojects/strata
  quietly meson setup parent/build parent --force-fallback-for=strata --buildtype=plain -Doptimization=0 \
    -Dstrata:cuda=disabled
  quietly build parent/build c_consumer cpp_consumer
  run_consumers parent/build
}

check_wheel() {
  # With the same Meson, depth and flags as CI's release build, ccache has every object already.
  local meson folder=$root/build-wheel
  meson=$(command -v meson)
  rm -rf "$folder"
  quietly python3 -m venv clean
  MESON=$meson quietly clean/bin/pip wheel "$root" --no-deps \
    --config-settings={build-dir="$folder",setup-args=-Db_ndebug=false,setup-args=-Dwerror=true}
  rm -rf "$folder"
  quietly clean/bin/pip install --no-index strata_alloc-*.whl

  expect '^Stats\(live_bytes=0' clean/bin/python -c 'import strata_alloc; print(strata_alloc.stats("cpu"))'
  expect sim clean/bin/strata info --backend=sim
  clean/bin/python -c 'import pickle; pickle.dump({"segments": [{"address": 512, "total_size": 4096,
    "blocks": [{"size": 4096, "state": "active_allocated"}]}]}, open("job.pickle", "wb"))'
  expect "PyTorch's peak reserved +4.00 KiB" clean/bin/strata replay job.pickle --device=sim
  local stand_in=$built/tests/preload
  LD_LIBRARY_PATH=$stand_in/driver expect 'intercepted: [1-9]' \
    clean/bin/strata run --stats -- \
    "$stand_in/static_runtime" "$stand_in/driver/libcuda.so.1"
  # Under `strata run`, Python starts with the hook that waits for PyTorch.
  expect '^True$' clean/bin/strata run -- clean/bin/python -c \
    'import sys; print("strata_alloc._injected" in sys.modules)'
  # CuPy's allocator is in the wheel, and needs no compiler.
  cp "$root/tests/python/cupy_stand_in.py" cupy.py
  CXX=false LD_LIBRARY_PATH=$stand_in/driver expect '^100$' \
    clean/bin/python -Bc 'import strata_alloc.cupy as adapter; print(adapter.allocate(100).mem.size)'
  expect '^False$' clean/bin/python -c 'import sys; print("strata_alloc" in sys.modules)'
  local package=(clean/lib/python*/site-packages/strata_alloc)
  quietly ls "${package[0]}"/{../{strata_alloc.start,_strata_alloc_start.py},py.typed,torch_plugin/*.cc,include/strata/allocator.h}
}

checks=("${@:2}")
((${#checks[@]} > 0)) || checks=(prefix subproject wheel)
for check in "${checks[@]}"; do
  declare -F "check_$check" >/dev/null || die "there is no check '$check'"
  started=$SECONDS
  ("check_$check")
  echo "install: $check passed in $((SECONDS - started)) s"
done
