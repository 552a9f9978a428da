# The commands that users and CI run. Cargo does the building; scripts/setup installs what each command needs.

PREFIX ?= /usr/local
CARGO ?= scripts/cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
# The directory of the programs. Whoever names it has built them.
ifndef BUILT
BUILT := $(TARGET)/release
BUILD := scripts/setup build && $(CARGO) build --release --locked --package catamount
endif

.PHONY: all demo install package test lint bench clean

all:
	$(BUILD)

demo:
	scripts/setup run
	$(BUILD)
	mkdir -p $(TARGET)
	mpicc.openmpi -O2 -Wall -Wextra -Werror -o $(TARGET)/pi examples/pi.c -lm
	$(BUILT)/yod -sz 4 -VN2 $(TARGET)/pi

install: all
	scripts/install $(BUILT) "$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

package: all
	scripts/setup package
	mkdir -p $(TARGET)
	scripts/package $(BUILT) $(TARGET)

# Each whole-job test runs several cores of its own, so two at a time fill a small host. There are no doc tests, and
# `--tests` saves running rustdoc on each crate to find that out.
test: lint
	$(CARGO) test --locked --workspace --tests -- --test-threads=2

# C is compiled with warnings as errors where it is used: by the tests, and by QK's build script.
lint: export CATAMOUNT_SKIP_NODE = 1
lint:
	scripts/setup build run package test
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- --deny warnings
	$(CARGO) clippy --locked --package qk --package pct-qk --features image -- --deny warnings
	mpicc.openmpi -fsyntax-only -Wall -Wextra -Werror -Ilib/portals/include bench/programs/*.c bench/programs/loopback/*.c
	cc -fsyntax-only -Wall -Wextra -Werror -Ilib/shmem/include bench/programs/bare/*.c bench/programs/shmem/*.c examples/ring.c
	mpicc.openmpi -fsyntax-only -Wall -Wextra -Werror -DWITH_MPI service/benchmark/programs/*.c
	shellcheck .ci/run scripts/* bench/programs/*.sh tests/programs/*/*.sh
	$(TARGET)/wheels/ruff/bin/ruff check --no-cache tests

# `make bench ONLY="kernel launch"` runs some of them.
bench:
	scripts/setup build run bench
	$(CARGO) bench --locked --package catamount --bench peers -- $(ONLY)

clean:
	$(CARGO) clean
