#!/usr/bin/env bash
# Installs a wheel, an sdist and a git URL in turn, in a new environment outside the checkout, and
# runs the demo from each. The git URL holds what is committed; the others, the working tree.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

unset PYTHONPATH
"${PYTHON:-python3}" -m venv env
source env/bin/activate

# `build` makes the wheel from the sdist. It is kept out of the environment under test.
pip install --quiet --target tools build
PYTHONPATH=tools python -m build --outdir dist "$checkout"
wheel=$(echo "$scratch"/dist/*.whl)
sdist=$(echo "$scratch"/dist/*.tar.gz)

echo "The wheel holds the files that are not Python."
python -m zipfile --extract "$wheel" unpacked
for path in report/templates py.typed _core.pyi; do
  diff --recursive "$checkout/python/fastmargin/$path" "unpacked/fastmargin/$path"
done

# The wheel has had the CUDA kernels compiled already, if there is an nvcc.
export FASTMARGIN_CUDA=OFF
for source in "$wheel" "$sdist" "git+file://$checkout"; do
  echo "Installing $source"
  pip install --quiet "$source"
  folder=$(mktemp -d -p "$scratch")
  (cd "$folder" && "$scratch/env/bin/fastmargin" demo)
  find "$folder" -name report.html -size +0 | grep .
  pip uninstall --quiet --yes fastmargin
done

echo "Each CUDA extra adds its CuPy, and leaves torch as it is."
for major in 12 13; do
  plan=$(pip install --dry-run "${wheel}[cuda$major]" | grep "^Would install")
  echo "$plan"
  [[ $plan == *" cupy-cuda${major}x-"* && $plan != *" torch-"* ]]
done
