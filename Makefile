# Each target sets up what it needs. ARGS is passed on: make run ARGS='--silence 1m'.

DUCKDB ?= $(if $(shell command -v npm),prebuilt,bundled)
TARGET := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
PEERS := tests/peers

ifeq ($(DUCKDB),prebuilt)
export DUCKDB_LIB_DIR := $(TARGET)/duckdb
LIBRARY := $(DUCKDB_LIB_DIR)/fetched
FLAGS := --locked --no-default-features
else
$(info DuckDB's prebuilt library needs npm. Compiling DuckDB from source instead, which takes about 70 CPU-minutes.)
FLAGS := --locked
endif

.PHONY: build run demo test lint accuracy bench-witness peers

build: $(LIBRARY)
	cargo build --release $(FLAGS)
	$(if $(LIBRARY),ln -f $(DUCKDB_LIB_DIR)/libduckdb.* $(TARGET)/release/)

run: build
	$(TARGET)/release/coroner serve $(ARGS)

demo: build
	$(TARGET)/release/coroner demo $(ARGS)

# Most end-to-end tests spend their time waiting, so more run at once than there are cores.
test: export RUST_TEST_THREADS ?= 6
test: $(LIBRARY) peers
	cargo test $(FLAGS) --no-fail-fast $(ARGS)

lint: $(LIBRARY) peers
	cargo fmt --all --check
	cargo clippy $(FLAGS) --all-targets -- -D warnings
	cd $(PEERS) && npx tsc --noEmit && npx tsc --project $(CURDIR)/dashboard
	$(PEERS)/node_modules/.bin/biome check --error-on-warnings
	$(PEERS)/.venv/bin/ruff check $(PEERS) witness
	$(PEERS)/.venv/bin/ruff format --check $(PEERS) witness
	$(PEERS)/.venv/bin/mypy --strict witness/emitters

accuracy: $(LIBRARY)
	cargo bench $(FLAGS) --bench accuracy

bench-witness:
	cargo bench --locked --package coroner-witness --bench overhead

peers:
	scripts/install-peers

$(LIBRARY): scripts/fetch-duckdb
	scripts/fetch-duckdb $(DUCKDB_LIB_DIR)
	touch $@
