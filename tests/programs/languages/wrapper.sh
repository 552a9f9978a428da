#!/usr/bin/env bash
# What job scripts do around a program. It prints the same wherever it runs, and ends by becoming its arguments.
set -euo pipefail
ulimit -s unlimited
ulimit -c 0

me=$PMI_RANK
mkdir -p "run/$me" && cd "run/$me"
work=$(mktemp -d)
seq 20000 | sort -rn | tee numbers | awk '{ sum += $1 } END { print sum }' >"$work/sum"
read -r sum <"$work/sum"
cmp <(tac numbers) <(seq 20000)
# grep drains its input with splice when its output is of no interest.
seq 20000 | grep 1 >/dev/null
cp -p numbers copy && mv copy "$work" && tar -C "$work" -czf archive.tgz copy
lines=$(tar -xzOf archive.tgz | wc -l)
rm -r "$work" archive.tgz

cat >inner <<'END'
#!/bin/sh -e
echo "$# $1"
END
chmod +x inner
words=$(printf 'a b\0c\0' | xargs -0 nice ./inner)

timeout 0.05 sleep 600 || timed_out=$?
sleep 600 &
kill $!
wait $! || killed=$?
flock ../lock sh -c 'echo x >>../ranks'

echo "$me $sum $lines $words $timed_out $killed $(find . -type f | wc -l)"
exec "$@"
