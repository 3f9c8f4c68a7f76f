VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X github.com/weir-limiter/weir/internal/version.release=$(VERSION)'
SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

# Each module is vetted and linted in its own directory.
MODULES = $(dir $(wildcard go.mod */go.mod))

PACKAGES ?= ./...
GOTESTSUM = go tool gotestsum --format pkgname --format-hide-empty-pkg
# Under CI=true, a skipped test fails the run. gotestsum passes the count in TESTS_SKIPPED.
FAIL_ON_SKIP = $(if $(filter true,$(CI)),--post-run-command 'sh -c "test $$TESTS_SKIPPED = 0"')

# The race detector allocates and is slow, so the tests that count allocations or relay bursts are in files with the constraint !race.
NO_RACE_FILES = $(shell grep -rl --include='*_test.go' '^//go:build !race' .)
NO_RACE_TESTS = $(shell sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(NO_RACE_FILES) | paste -sd '|' -)

.PHONY: build run test test-short test-no-race bench chaos lint generate clients dist clean

# Builds bin/weir and bin/limiterd.
build:
	$(BUILD) -o bin/ ./cmd/...

# Runs a control plane and a worker in one process. Example: make run ARGS=--demo
run: build
	bin/weir up $(ARGS)

# Runs all tests, skipping those whose program is not installed. Example: make test TESTFLAGS=-race PACKAGES=./rule/...
test:
	$(GOTESTSUM) $(FAIL_ON_SKIP) -- -timeout 30m $(TESTFLAGS) $(PACKAGES)

# Skips the slow tests, including all that need Postgres, a browser, a gateway or built binaries.
test-short:
	$(GOTESTSUM) --hide-summary skipped -- -short $(TESTFLAGS) $(PACKAGES)

# Runs the tests that `make test TESTFLAGS=-race` excludes.
test-no-race:
	$(GOTESTSUM) $(FAIL_ON_SKIP) -- -count=1 -p 1 -run '^($(NO_RACE_TESTS))$$' $(sort $(dir $(NO_RACE_FILES)))

# Compares Weir with other rate limiters. Example: make bench ARGS=-help
bench:
	go run -C bench . $(ARGS)

# Runs real processes under load and through faults, on an idle machine. Example: make chaos SCENARIO=Faults/redis
SCENARIO ?= .
chaos:
	go test -tags chaos ./chaos -v -count=1 -timeout 2h -run '$(SCENARIO)' $(ARGS)

lint: web/node_modules clients/node/node_modules
	for module in $(MODULES); do (cd $$module && go vet -tags chaos ./... && golangci-lint run ./...) || exit 1; done
	npm --prefix web run lint
	npm --prefix clients/node run lint
	cd clients/python && ruff check && ruff format --check && mypy

# web and clients/node have ESLint and TypeScript, limiterd/testdata an upstream and LLM clients for tests, and
# e2e/testdata an OpenID provider. All need Node.js 26.
%/node_modules: %/package-lock.json
	npm --prefix $* ci --no-audit --no-fund
	touch $@

# Generates the console's templates and the rules' JSON Schema. The results are committed.
generate:
	go tool templ generate -path web
	go generate ./...

# Writes the npm package, the wheel and the Python source distribution to dist/.
PYTHON_BUILD ?= python3 -m build
clients: clients/node/node_modules
	mkdir -p dist
	cd clients/node && npm pack --pack-destination ../../dist
	$(PYTHON_BUILD) --outdir dist clients/python

# Writes an archive for each platform, and their checksums, to dist/. deploy/.env holds secrets and is excluded.
dist:
	rm -rf dist
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=weir_$(VERSION)_$${os}_$$arch; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -o dist/$$name/ ./cmd/... && \
		cp -R LICENSE README.md CHANGELOG.md docs deploy dist/$$name && rm -f dist/$$name/deploy/.env && \
		tar -C dist -czf dist/$$name.tar.gz $$name && rm -r dist/$$name || exit 1; \
	done
	cd dist && $(SHA256) *.tar.gz > SHA256SUMS

clean:
	rm -rf bin dist
