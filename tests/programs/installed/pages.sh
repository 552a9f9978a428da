#!/usr/bin/env bash
# Prints what groff finds wrong with each page, and each option of a command's help that its page lacks.
"$BUILT/cnw" manual .
for command in yod oshcc cnw $("$BUILT/cnw" -help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/cnw,\1/p' | grep -v help); do
    IFS=, read -r program subcommand <<<"$command"
    { groff -ww -man -Tascii -P-cbou "share/man/man1/$program.1" >page; } 2>&1
    "$BUILT/$program" ${subcommand:+"$subcommand"} -help >described
    grep -q -- "^ *$program $subcommand" page || echo "$command has no synopsis"
    sed -n 's/^ *\(-[^ ,=]\+\)[ =].*/\1/p' described | while read -r option; do
        grep -qw -- "$option" page || echo "$command lacks $option"
    done
done
