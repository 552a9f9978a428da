#!/usr/bin/env bash
# Runs the commands in $1 in a copy of the checkout, with the programs that are in $BUILT, and not as root.
cp -r "$CHECKOUT"/{Makefile,Cargo.toml,README.md,LICENSE,scripts,docs,examples} .
mkdir built
cp "$BUILT"/{yod,cnw,oshcc,oshrun} built
user=()
if [ "$(id -u)" = 0 ]; then
    chown -R nobody .
    user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
"${user[@]}" env -i HOME="$PWD" PATH="$PWD/.local/bin:/usr/bin:/bin" BUILT="$PWD/built" CNW_MACHINE="$CNW_MACHINE" \
    YOD_CONFIG=/dev/null bash -ex -c "trap 'built/cnw halt' EXIT; $1"
