# shellcheck shell=bash
# Set-up shared by the scripts in tools/ and .ci/. Source it; it installs nothing until a function is called.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${AIRC_VENV:-$root/.venv}
[[ $venv == /* ]] || venv=$PWD/$venv

# shellcheck disable=SC2034 # Read by the scripts that source this one.
{
  build_packages=(g++ make cmake ninja-build libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev libprotozero-dev
    libflatbuffers-dev libicu-dev)
  mpi_packages=(libopenmpi-dev openmpi-bin)
  python_packages=(python3 python3-venv)
  firmware_packages=(gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm)
  test_packages=(libgtest-dev libgmock-dev dpkg-dev file graphviz "${mpi_packages[@]}" "${python_packages[@]}")
  cross_packages=(qemu-user gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross)
  wasm_packages=(clang lld wasi-libc libclang-rt-dev-wasm32)
  windows_packages=(gcc-mingw-w64-x86-64-win32 wine wine64)
  lint_packages=(git libbenchmark-dev clang-format shellcheck libomp-dev)
}

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

has_command() { command -v "$1" >/dev/null; }

# nproc respects a container's share of the processors; not every system has it.
cores() { nproc 2>/dev/null || getconf _NPROCESSORS_ONLN; }

has_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${2:-${CXX:-c++}}" -E -x c++ - &>/dev/null
}

# Asks for the thing itself, not the package, so that it works on any system and respects tools installed by hand.
has_package() {
  case $1 in
    g++) has_command "${CXX:-c++}" ;;
    ninja-build) has_command ninja ;;
    libfmt-dev) has_header fmt/format.h ;;
    libxxhash-dev) has_header xxhash.h ;;
    libcli11-dev) has_header CLI/CLI.hpp ;;
    nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
    libflatbuffers-dev) has_header flatbuffers/flatbuffers.h ;;
    libicu-dev) has_header unicode/uchar.h ;;
    libprotozero-dev) has_header protozero/pbf_reader.hpp ;;
    libgtest-dev) has_header gtest/gtest.h ;;
    libgmock-dev) has_header gmock/gmock.h ;;
    libbenchmark-dev) has_header benchmark/benchmark.h ;;
    libclang-rt-dev) clang -fsanitize=address,undefined -x c - -o /dev/null <<<'int main(void) { return 0; }' &>/dev/null ;;
    libomp-dev) has_header omp.h clang ;;
    libopenmpi-dev) has_header mpi.h mpicc ;;
    openmpi-bin) has_command mpirun ;;
    qemu-user) has_command qemu-aarch64 ;;
    gcc-aarch64-linux-gnu) has_command aarch64-linux-gnu-gcc ;;
    g++-aarch64-linux-gnu) has_command aarch64-linux-gnu-g++ ;;
    libc6-dev-arm64-cross) aarch64-linux-gnu-gcc -E -x c - <<<'#include <stdio.h>' &>/dev/null ;;
    gcc-arm-none-eabi) has_command arm-none-eabi-gcc ;;
    libnewlib-arm-none-eabi) arm-none-eabi-gcc -E -x c - <<<'#include <math.h>' &>/dev/null ;;
    dpkg-dev) has_command dpkg-shlibdeps || [[ ! -e /etc/debian_version ]] ;;
    lld) [[ -x $(clang -print-prog-name=wasm-ld 2>/dev/null) ]] ;;
    wasi-libc) clang --target=wasm32-wasi -E -x c - <<<'#include <math.h>' &>/dev/null ;;
    libclang-rt-dev-wasm32) [[ -e $(clang --target=wasm32-wasi -print-libgcc-file-name 2>/dev/null) ]] ;;
    gcc-mingw-w64-x86-64-win32) has_command x86_64-w64-mingw32-gcc ;;
    wine64) has_command wine ;;
    nodejs) has_command node ;;
    graphviz) has_command dot ;;
    iproute2) has_command ip ;;
    python3-venv) python3 -c 'import ensurepip, venv' &>/dev/null ;;
    *) has_command "$1" ;;
  esac
}

apt_get() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get -qq "$@" >&2
}

# One broken third-party source fails the update, though the lists that matter are fine.
update_apt_lists() { apt_get update || say "apt-get update failed; trying with the lists that it has"; }

can_install() { [[ -e /etc/debian_version ]] && { ((EUID == 0)) || has_command sudo; }; }

# A container's image comes without the lists.
need_apt_lists() { ! can_install || [[ -n $(apt-get indextargets) ]] || update_apt_lists; }

# need_packages DEBIAN_PACKAGE...
need_packages() {
  local package missing=()
  for package; do
    has_package "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  [[ -e /etc/debian_version ]] || fail "install your system's counterparts of these Debian packages: ${missing[*]}"
  ((EUID == 0)) || has_command sudo || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
  say "Installing with apt-get: ${missing[*]}"
  update_apt_lists
  apt_get install -y --no-install-recommends "${missing[@]}"
}

# Of the names on standard input, prints the newest clang-tidy-N from 21 on. These skip system headers, which halves the time.
newest_fast_clang_tidy() { awk -F- '/^clang-tidy-[0-9]+$/ && $3 >= 21 && $3 > n { n = $3 } END { if (n) print "clang-tidy-" n }'; }

# Sets clang_tidy to the program to run: a fast one that is installed, else one that apt has, else plain clang-tidy.
need_clang_tidy() {
  clang_tidy=$({ compgen -c clang-tidy- || true; } | newest_fast_clang_tidy)
  if [[ -z $clang_tidy ]] && can_install; then
    need_apt_lists
    clang_tidy=$(apt-cache pkgnames clang-tidy- | newest_fast_clang_tidy)
  fi
  need_packages "${clang_tidy:=clang-tidy}"
}

# need_python NAME...: installs tools/requirements/NAME.txt into the virtual environment, unless it is already there.
need_python() {
  local name wanted
  if ! "$venv/bin/python" -c 'import pip' &>/dev/null; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "python3 must be version 3.11 or later"
    say "Making the Python environment $venv"
    python3 -m venv "$venv"
    rm -f "$venv"/installed-*.txt
  fi
  for name; do
    wanted=$root/tools/requirements/$name.txt
    cmp -s "$wanted" "$venv/installed-$name.txt" && continue
    say "Installing tools/requirements/$name.txt into $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$wanted" >&2
    cp "$wanted" "$venv/installed-$name.txt"
  done
}

# Puts nvcc on the path, from NVIDIA's wheels if the system has none. They have an environment of their own, since
# PyTorch wants other versions of some.
need_nvcc() {
  has_command nvcc && return
  local venv=$venv-cuda toolkit
  need_python nvcc
  toolkit=$(echo "$venv"/lib/python3*/site-packages/nvidia/cu13)
  export PATH=$toolkit/bin:$PATH LIBRARY_PATH=$toolkit/lib${LIBRARY_PATH:+:$LIBRARY_PATH}
}

# configure FOLDER [CMAKE_OPTION...]. A folder that exists keeps its generator.
configure() {
  local folder=$root/$1
  shift
  [[ -e $folder/CMakeCache.txt ]] || set -- -G Ninja "$@"
  cmake -S "$root" -B "$folder" --log-level=WARNING "$@" >&2
}

# build FOLDER [BUILD_OPTION...]
build() {
  local folder=$1
  shift
  say "Building in $folder/"
  cmake --build "$root/$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(cores)}" "$@" >&2
}

# Builds build/airc alone, and leaves the tests switched on in a folder that has them.
build_airc() {
  [[ -e $root/build/CTestTestfile.cmake ]] || configure build -DAIRC_BUILD_TESTS=OFF
  build build --target airc
}

# unit_tests FOLDER
unit_tests() {
  ctest --test-dir "$root/$1" --output-on-failure --no-tests=error --progress --parallel 2 "${@:2}"
}
