#!/bin/sh
# Prepares a small box of water for GROMACS, as water.tpr.
set -e
cat >topol.top <<'END'
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
END
cat >grompp.mdp <<'END'
nsteps = 10
dt = 0.001
coulombtype = pme
rcoulomb = 0.7
rvdw = 0.7
fourierspacing = 0.2
gen-vel = yes
gen-seed = 1
nstxout = 5
nstvout = 5
nstxout-compressed = 5
END
gmx -quiet solvate -cs spc216.gro -box 3 1.8 1.8 -o conf.gro -p topol.top
gmx -quiet grompp -o water.tpr
