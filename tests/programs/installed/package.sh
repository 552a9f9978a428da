#!/usr/bin/env bash
# Makes the package, and installs it in a mount namespace whose changes to the system are thrown away.
if [ $# = 0 ]; then exec unshare --mount bash -euo pipefail "$0" "$("$CHECKOUT/scripts/package" "$BUILT" .)"; fi
mkdir layers
mount -t tmpfs none layers
for directory in /usr /var; do
    mkdir -p layers/{upper,work}$directory
    mount -t overlay none -o "lowerdir=$directory,upperdir=layers/upper$directory,workdir=layers/work$directory" $directory
done
dpkg --no-triggers --install "$1"
umount layers
# shellcheck disable=SC2016
bash -euo pipefail "$(dirname "$0")/as_user.sh" '
    oshcc.catamount ring.c -o ring && oshrun.catamount -np 2 ./ring
    cc ring.c -o ring $(pkg-config --cflags --libs shmem) && yod -os linux -sz 2 ./ring
    oshfort.catamount -show | grep "^gfortran .*-I/usr/lib/catamount/include"
    cnw doctor | grep "^oshcc *ok"'
