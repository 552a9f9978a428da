#!/usr/bin/env bash
# Hides the checkout, in the caller's mount namespace, and runs the example on both systems and then $1, as nobody.
cp "$CHECKOUT"/examples/*.c .
chown -R nobody .
mount -t tmpfs none "$CHECKOUT"
setpriv --reuid=nobody --regid=nogroup --clear-groups env -i HOME="$PWD" PATH="$PWD/bin:/usr/bin:/bin" bash -ex -c "
    mpicc.openmpi pi.c -o pi -lm
    yod -os qk -sz 2 -SN ./pi
    yod -os linux -sz 2 ./pi
    ${1-}"
