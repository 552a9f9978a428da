#!/usr/bin/env bash
# Prints each argument, which is a command line, with what its last word is completed to.
"$BUILT/cnw" manual .
touch load.job
set +eu
for line in "$@"; do
    read -ra COMP_WORDS <<<"$line"
    [[ $line == *' ' ]] && COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
    # shellcheck source=/dev/null
    . "share/bash-completion/completions/${COMP_WORDS[0]}"
    PATH='' "_${COMP_WORDS[0]}" "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "$line: ${COMPREPLY[*]}"
done
