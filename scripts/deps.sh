#!/usr/bin/env bash
# Installs what is missing, on Debian or Ubuntu. It does nothing when everything is there.
#
#   scripts/deps.sh [build] [test] [bench] [install] [browser] [fuzz] [lint] [chart] [releases]
#                   [every-torch] [watch]
#
# Tools that the distribution lacks, or has too old, go into .cache/venv. The releases of other
# projects that the tests check Strata against go into .cache/releases.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Group, whether the group can do without it, package, and the program or <header> that shows that
# it is there.
packages() {
  cat <<'END'
build required g++                c++
build required python3            python3
build required meson              meson
build required ninja-build        ninja
build required pkg-config         pkg-config
build required zlib1g-dev         <zlib.h>
build required libcli11-dev       <CLI/App.hpp>
build required libicu-dev         <unicode/ucsdet.h>
build required nlohmann-json3-dev <nlohmann/json.hpp>
build required libgflags-dev      <gflags/gflags.h>
build required libgoogle-glog-dev <glog/logging.h>
test  required libgtest-dev       <gtest/gtest.h>
bench required libbenchmark-dev   <benchmark/benchmark.h>
install required cmake            cmake
install optional ccache           ccache
browser optional chromium         chromium
fuzz  required clang              clang++
fuzz  required libclang-rt-dev    libFuzzer
chart required python3            python3
releases required python3         python3
every-torch required python3      python3
watch required python3            python3
lint  required git                git
lint  required clang-format       clang-format
lint  required clang-tidy         clang-tidy
lint  required shellcheck         shellcheck
END
}

# Group, a folder in .cache/releases, and the Python packages that it holds. Each PyTorch has the
# CUDA that it was built with, so that no CUDA Toolkit is needed.
releases() {
  local cuda130='nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-cupti==13.0.85'
  local cuda132='nvidia-cuda-runtime==13.2.86 nvidia-cuda-crt==13.2.86 nvidia-cuda-cupti==13.2.86'
  cat <<END
releases    cuda-newest      nvidia-cuda-runtime==13.5.76
releases    sanitizer-newest nvidia-cuda-sanitizer-api==13.5.76
releases    rmm-oldest       librmm-cu13==25.12.0 rapids-logger==0.2.3
releases    rmm-first-buffer librmm-cu13==26.2.0
releases    rmm-newest       librmm-cu13==26.10.0 rapids-logger==0.3.0
releases    torch-oldest     torch==2.11.0 $cuda130
every-torch torch-2.12       torch==2.12.1 $cuda130
every-torch torch-2.13       torch==2.13.0 $cuda130
every-torch torch-2.14       torch==2.14.0 $cuda130
every-torch torch-2.15       torch==2.15.0 $cuda132
releases    torch-newest     torch==2.16.0 $cuda132
watch       watch            nvidia-cuda-sanitizer-api==13.0.85 nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-nvdisasm==13.5.76
END
}

is_present() {
  if [[ $1 == \<* ]]; then
    printf '#if !__has_include(%s)\n#error\n#endif\n' "$1" | c++ -E -x c++ - &>/dev/null
  elif [[ $1 == libFuzzer ]]; then
    compgen -G "$(clang++ -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer*" >/dev/null
  else
    command -v "$1" >/dev/null
  fi
}

# Prints the missing packages of the chosen groups whose need matches the pattern $1.
missing() {
  local group need package probe
  while read -r group need package probe; do
    if [[ " $groups " == *" $group "* && $need =~ $1 ]] && ! is_present "$probe"; then
      printf '%s ' "$package"
    fi
  done <<<"$(packages)"
}

apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=1
    -o Acquire::http::Timeout=20 -o DPkg::Lock::Timeout=120)
  is_present apt-get || return 1
  if ((EUID != 0)); then
    is_present sudo || return 1
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing $*"
  # One unreachable repository fails the update, though the others may hold every package.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "$@"
}

need_venv() {
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || die "install python3-venv"
}

need_pip() {
  [[ ! -x $venv/bin/pip ]] || return 0
  need_venv
  # Its python3 comes first on the scripts' path, and must not hide PyTorch from the tests.
  python3 -m venv --system-site-packages "$venv"
}

pip_install() {
  need_pip
  echo "Installing $* into $venv"
  "$venv/bin/pip" install --quiet "$@"
}

# Leaves what it takes to compile the PyTorch plug-in and load it, which is under half.
prune_torch() {
  find "$1" -type f ! -path '*/include/*' ! -path '*.dist-info/*' ! -path '*/torch/version.py' \
    ! -name 'libc10*' ! -name libtorch_cpu.so ! -name 'libgomp*' ! -name 'libcudart.so*' \
    ! -name 'libcupti.so*' -delete
  find "$1" -type d -empty -delete
}

# install_release NAME PACKAGE...
install_release() {
  local folder=$root/.cache/releases/$1 wanted=${*:2}
  [[ $(cat "$folder/packages.txt" 2>/dev/null) != "$wanted" ]] || return 0
  need_pip
  echo "Installing $wanted into $folder"
  rm -rf "$folder"
  # Nothing imports them, so the choice of wheel need not depend on this machine's Python.
  "$venv/bin/pip" install --quiet --no-deps --no-compile --no-cache-dir --python-version 3.11 \
    --only-binary :all: --target "$folder" "${@:2}"
  [[ $1 != torch-* ]] || prune_torch "$folder"
  echo "$wanted" >"$folder/packages.txt" # Last, so that it marks a whole installation.
}

for group in "$@"; do
  grep -q "^$group " <<<"$(packages)" || die "there is no group '$group': use build, test, bench, install, browser, fuzz, lint, chart, releases, every-torch or watch"
done
groups="build $*"

read -ra wanted <<<"$(missing .)"
if ((${#wanted[@]} > 0)) && ! apt_install "${wanted[@]}"; then
  required=$(missing required)
  [[ -z $required ]] || die "could not install ${required}- install them as root and run this again"
  echo "Could not install ${wanted[*]}. The parts that need them are left out." >&2
fi

least_meson=1.0.1
if ! printf '%s\n' "$least_meson" "$(meson --version)" | sort --check=quiet --version-sort; then
  pip_install "meson>=$least_meson"
fi
[[ " $groups " != *" install "* ]] || need_venv
if [[ " $groups " == *" lint "* ]]; then
  ruff --version &>/dev/null || pip_install 'ruff==0.17.*'
  mypy --version &>/dev/null || pip_install 'mypy==2.5.*'
fi
if [[ " $groups " == *" chart "* ]]; then
  "$venv/bin/python3" -c 'import matplotlib' &>/dev/null || pip_install 'matplotlib==3.10.*'
fi
while read -ra release; do
  [[ " $groups " != *" ${release[0]} "* ]] || install_release "${release[@]:1}" </dev/null
done <<<"$(releases)"
