#!/bin/bash
# Usage: build_wheels.sh WORK OUT. Builds manylinux_2_28 wheels on Debian, for this processor family.
#
# The compiler and its glibc 2.28 come from conda-forge, through micromamba. Kiln's compiled
# dependencies are built from Debian's sources and linked statically, as is libstdc++. So a wheel
# needs nothing but glibc, and its command starts without Python.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
mkdir -p "$1" "$2"
work=$(realpath "$1")
out=$(realpath "$2")
machine=$(uname -m)
subdir=linux-${machine/x86_64/64}
# The last one's wheel uses the stable ABI, and so serves every later Python too.
read -ra pythons <<<"${KILN_WHEEL_PYTHONS:-3.10 3.11 3.12}"

if ! command -v micromamba >/dev/null; then
  echo "Building portable wheels needs micromamba on PATH." >&2
  exit 1
fi

# environment NAME PACKAGE...
environment() {
  [ -d "$work/$1" ] || micromamba create --yes --quiet --prefix "$work/$1" \
    --override-channels --channel conda-forge "${@:2}"
}

fetch_sources() {
  rm -rf "$work/sources"
  mkdir -p "$work"/apt/{sources,lists/partial} "$work/sources"
  sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources \
    >"$work/apt/sources/debian.sources"
  local apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Cache=$work/apt"
    -o "Dir::Etc::SourceParts=$work/apt/sources" -o "Dir::State::Lists=$work/apt/lists")
  "${apt[@]}" update
  (cd "$work/sources" && "${apt[@]}" source fmtlib libexif re2 xxhash yaml-cpp)
}

# with_cmake NAME OPTION...
with_cmake() {
  cmake -S "$work/sources/$1"-*/ -B "$work/objects/$1" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX="$work/static" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_CXX_STANDARD=17 \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF "${@:2}"
  cmake --build "$work/objects/$1" --target install
}

build_dependencies() {
  fetch_sources
  with_cmake fmtlib -DFMT_TEST=OFF -DFMT_DOC=OFF
  # Debian leaves out the generated tables.
  PATH=/usr/bin:$PATH make --silent -C "$work"/sources/re2-*/ REBUILD_TABLES=1 \
    re2/{perl_groups,unicode_casefold,unicode_groups}.cc
  with_cmake re2 -DRE2_BUILD_TESTING=OFF
  with_cmake yaml-cpp -DYAML_CPP_BUILD_TESTS=OFF -DYAML_CPP_BUILD_TOOLS=OFF \
    -DCMAKE_CXX_FLAGS="-include cstdint"
  cp "$work"/sources/xxhash-*/xxhash.h "$work/static/include"
  (
    cd "$work"/sources/libexif-*/
    autoreconf --install
    ./configure --quiet --prefix="$work/static" --disable-shared --with-pic --disable-nls \
      --disable-docs
    make --silent --jobs="$(nproc)" --directory=libexif install
  )
  mkdir -p "$work/licenses"
  for source in "$work"/sources/*/; do
    cp "$source/debian/copyright" "$work/licenses/$(basename "$source")"
  done
  touch "$work/static/complete"
}

"$root/scripts/install_packages.sh" "$root/requirements/debian-wheels.txt"
environment compiler "gxx_impl_$subdir=14" "sysroot_$subdir=2.28"
export CC=$work/compiler/bin/$machine-conda-linux-gnu-gcc
export CXX=$work/compiler/bin/$machine-conda-linux-gnu-g++
# Conda's compiler would record its own folder in everything that it links.
sed -i -E 's/-rpath [^ }]+//g' "$("$CC" -print-file-name=specs)"
[ -f "$work/static/complete" ] || build_dependencies

"$root/scripts/fetch_onnxruntime.sh" "$work/objects/kiln/onnxruntime"

# Bundles are linked by a user's compiler, whose libstdc++ may be older. So they get this one's.
lend_libstdcxx() {
  mkdir -p "$work/objects/kiln/lib/kiln/$1"
  "$("$2" -print-prog-name=objcopy)" --strip-debug "$("$2" -print-file-name=libstdc++.a)" \
    "$work/objects/kiln/lib/kiln/$1/libstdc++.a"
}
lend_libstdcxx "$machine" "$CXX"
cross=
if [ "$machine" = x86_64 ]; then
  "$root/scripts/install_packages.sh" "$root/requirements/debian-arm.txt"
  cross=aarch64-linux-gnu-g++
  lend_libstdcxx aarch64 "$cross"
fi

rm -rf "$work/unrepaired"
for version in "${pythons[@]}"; do
  environment "python$version" "python=$version" pip
  python=$work/python$version/bin/python
  # One build folder serves them all, so only the bindings are compiled again.
  LDFLAGS=-static-libstdc++ "$python" -m pip wheel --quiet --no-deps "$root" \
    --wheel-dir "$work/unrepaired" -C "build-dir=$work/objects/kiln" -C wheel.py-api=cp312 \
    -C "cmake.define.CMAKE_PREFIX_PATH=$work/static" -C "cmake.define.KILN_LICENSES=$work/licenses" \
    -C "cmake.define.KILN_AARCH64_COMPILER=$cross"
done

"$python" -m pip install --quiet -r "$root/requirements/wheels.txt"
PATH=$(dirname "$python"):$PATH "$python" -m auditwheel repair --only-plat \
  --plat "manylinux_2_28_$machine" --wheel-dir "$out" "$work"/unrepaired/*.whl
