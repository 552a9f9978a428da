#!/usr/bin/env bash
# Installs the checkout's last commit with Cargo, from a clone that is then removed.
git clone --quiet "$CHECKOUT" clone
env -u CARGO_TARGET_DIR "$CHECKOUT/scripts/cargo" install --quiet --locked --git "file://$PWD/clone" --root . catamount
rm -rf clone
unshare --mount bash -euo pipefail "$(dirname "$0")/as_user.sh"
