# Every target sets up what it needs; see scripts/setup.

export BULKHEAD_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/bulkhead
export PATH := $(PATH):$(or $(CARGO_HOME),$(HOME)/.cargo)/bin:/usr/sbin:/sbin

.PHONY: build run test lint conformance bench audit soak dist

build:
	@scripts/setup build
	cargo build --release --locked
	ln -sf bulkhead "$${CARGO_TARGET_DIR:-target}/release/bulkhead-runtime"
	ln -sf bulkhead "$${CARGO_TARGET_DIR:-target}/release/containerd-shim-bulkhead-v2"

run:
	@scripts/setup run
	cargo build --release --locked
	@scripts/demo

# ARGS goes to pytest: make test ARGS='-k signals'
test:
	@scripts/setup lint
	@scripts/setup test
	@scripts/test $(ARGS)

lint:
	@scripts/setup lint
	@scripts/lint

# ARGS goes to the runner: make conformance ARGS='pjdfstest cpython:test_os'
conformance:
	@scripts/setup conformance
	cargo build --release --locked
	python3 -m conformance $(ARGS)

# ARGS goes to the benchmark: make bench ARGS='--measure instructions stat'
bench:
	@scripts/setup bench
	cargo build --release --locked -p bulkhead -p bulkhead-bench-driver -p bulkhead-uplink
	"$(BULKHEAD_CACHE)/bench-venv/bin/python" -m bench $(ARGS)

# The debug build is for its line tables.
audit:
	@scripts/setup audit
	cargo build --locked
	cargo build --release --locked
	"$(BULKHEAD_CACHE)/audit-venv/bin/python" -m audit

# For a shorter one: make soak SOAK_COUNT=5000 SOAK_ROUNDS=20 FUZZ_SECONDS=30
soak:
	@scripts/setup soak
	cargo build --release --locked -p bulkhead -p bulkhead-bench-driver
	"$(BULKHEAD_CACHE)/venv/bin/pytest" --capture=no tests/installs.py tests/oci_clients.py tests/podman_roots.py \
		tests/kubernetes.py tests/soak.py
	SOAK_KILLS=100 "$(BULKHEAD_CACHE)/venv/bin/pytest" tests/test_restarts.py
	FUZZ_SECONDS=$${FUZZ_SECONDS:-1200} "$(BULKHEAD_CACHE)/venv/bin/pytest" --capture=no tests/test_fuzzing.py
	@scripts/fuzz

dist: build
	@scripts/dist "$${CARGO_TARGET_DIR:-target}/release/bulkhead" "$${CARGO_TARGET_DIR:-target}/dist"
