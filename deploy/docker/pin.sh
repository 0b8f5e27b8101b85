#!/bin/sh
# Pins the image's dependencies at their newest releases, for x86-64 and AArch64. Needs uv.
set -eu
cd "$(dirname "$0")"

resolve() {
    uv pip compile ../../pyproject.toml --universal --python-version "$(cat ../../.python-version)" \
        --quiet --no-header --no-annotate "$@"
}

pins=$(resolve)
printf '# Made by pin.sh.\n%s\n' "$pins" > constraints.txt
for extra in cuda12 cuda13; do
    pins=$(resolve --extra "$extra" --constraint constraints.txt | grep -vxFf constraints.txt)
    printf '# Made by pin.sh.\n%s\n' "$pins" | sed "s/ ;.*//" > "constraints-$extra.txt"
done
