#!/usr/bin/env bash
# Installs libfastmargin to a temporary prefix, and builds and runs the example against it.
# Takes a finished build's folder; with none, makes a build as the manual says to.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

build=${1:-$scratch/build}
if [[ $# == 0 ]]; then
  cmake -S "$checkout" -B "$build"
  cmake --build "$build" --parallel "$(nproc)"
  grep -x 'CMAKE_BUILD_TYPE:STRING=Release' "$build/CMakeCache.txt"
fi

# Moved once installed, since the package must not remember where that was.
cmake --install "$build" --prefix "$scratch/staged"
mv "$scratch/staged" "$scratch/prefix"
library=$(find "$scratch/prefix" -name libfastmargin.so)

echo "The library exports what the header declares, has a soname, and cannot be unloaded."
diff <(nm --dynamic --defined-only --format=just-symbols "$library" | sort) \
  <(sed -n 's/^FM_API .* \(fm_[a-z_]*\)(.*/\1/p' "$scratch/prefix/include/fastmargin.h" | sort)
readelf --dynamic "$library" | grep -E 'SONAME.*\[libfastmargin\.so\.[0-9]+\.[0-9]+\]'
readelf --dynamic "$library" | grep NODELETE

cmake -S "$checkout/examples/c" -B "$scratch/example" -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build "$scratch/example"
"$scratch/example/foreground" | diff - <(printf '160000 80000 0\n80000 40000 0\n')
