GO ?= go
FLAKE8 ?= flake8
MYPY ?= mypy
ESLINT ?= eslint
TSC ?= tsc

# The packages of the e2e module whose tests need nothing but Go.
E2E = ./docs ./openapi ./sdk
# The packages whose tests play hours of load. They would double the time of "make test".
LONG = ./chaos/internal/simulation ./chaos/bench/internal/replay ./chaos/bench/internal/budgetuse
MAIN = $(filter-out $(shell $(GO) list $(LONG)),$(shell $(GO) list ./...))
SYNCTEST = $(shell $(GO) list -f '{{.ImportPath}} {{.Imports}} {{.TestImports}} {{.XTestImports}}' ./... | \
	awk '/testing\/synctest/ {print $$1}')
# The race detector would learn nothing from the long tests of these. Most start no goroutine, and the scenarios run the
# product in other processes.
RACE_SHORT = $(shell $(GO) list ./quota/... ./policy/... ./reallocation/... ./provider/reader/... \
	./provider/translate/... ./node/history/synthetic ./chaos/internal/scenarios)
# All simulations run the same goroutines. These have waiters, shares, headers and a fallback between them.
RACE_SIMULATIONS = ThousandWaiters|WhatItLent|OutsideUser|ProviderThatIsDown
# The build tags of both modules.
TAGS = chaos,browser,compose,promtool,redis,released,prices,clouds
CLIENTS = e2e/agents/clients
PRICES = e2e/prices/.venv
PRICE_SCRIPTS = provider/catalog/generate e2e/prices/usages.py

.PHONY: build dist image run test test-short test-long test-main test-e2e race fuzz clean
.PHONY: chaos chaos-name plants known-bugs browser monitoring drills upgrade compose peer clients prices catalog
.PHONY: bench bench-names bench-gateway bench-budget replay replay-real
.PHONY: lint lint-clients lint-examples lint-dashboard lint-peer lint-prices

build: ## Build bin/quorate and bin/quorate-chaos
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/...

dist: ## Build archives for Linux and macOS into dist/; name the release in VERSION
	@GO=$(GO) scripts/dist.sh $(VERSION)

image: ## Pack a binary built here into the image quorate:local
	@GO=$(GO) deploy/local-image.sh

run: ## Run three nodes on loopback; Ctrl-C stops them all
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/quorate
	@scripts/run-cluster.sh bin/quorate examples/quorate.yaml .run

# The two modules are tested side by side. Building first saves them from compiling the same packages twice.
test: ## Run the tests that need only Go, except for the long simulations
	$(GO) build ./...
	@$(MAKE) --no-print-directory -j 2 test-main test-e2e

test-short: ## Run the quick tests of the main module
	$(GO) test -short ./...

test-long: ## Run the simulations of sharing, routing, caching and budgets
	$(GO) test $(LONG)

test-main: ## Run the tests of the main module
	@$(GO) test $(MAIN)

test-e2e: ## Run the tests of the manual, the OpenAPI document and the providers' Go SDKs
	cd e2e && $(GO) test $(E2E)

# The race detector itself can crash when two threads run timers of one synctest bubble at once (golang/go#78156). So
# the packages that use synctest get one thread. Races are found by the order of events, and need no second one.
race: ## Run the tests under the race detector (needs a C compiler)
	@$(GO) test -race -short -cpu 1 $(RACE_SHORT)
	@$(GO) test -race $(filter-out $(SYNCTEST) $(RACE_SHORT),$(MAIN))
	@$(GO) test -race -cpu 1 $(filter-out $(RACE_SHORT),$(filter $(SYNCTEST),$(MAIN)))
	$(GO) test -race -cpu 1 -run '$(RACE_SIMULATIONS)' ./chaos/internal/simulation
	cd e2e && $(GO) test -race $(E2E)

fuzz: ## Run each fuzz target for FUZZTIME
	@scripts/fuzz.sh $(or $(FUZZTIME),10s)

chaos: build ## Run 3 nodes through faults for a minute; pass other flags in ARGS
	bin/quorate-chaos run $(ARGS)

chaos-name: build ## Run 200 callers into one name's budget, through partitions and killed leaders
	bin/quorate-chaos run --one-name --faults isolate_leader,cut_minority,bridge,kill_minority,dropped_replies $(ARGS)

plants: build ## Show that the chaos checkers catch each planted bug
	bin/quorate-chaos plants

known-bugs: build ## Show the bugs that chaos finds in the released binary, fault by fault (needs the git history)
	bin/quorate-chaos known-bugs $(ARGS)

browser: ## Open the dashboard and the chaos report in headless Chromium
	cd e2e && $(GO) test -tags browser ./browser/
	$(GO) test -tags browser ./chaos/internal/report/

monitoring: ## Check the metrics and the alert rules (needs promtool)
	$(GO) test -tags promtool -run Promtool ./api/metrics/

drills: build upgrade ## Grow, shrink, restart, rotate and upgrade a cluster under load, with the checkers on
	bin/quorate-chaos drill operate

upgrade: build ## Replace the released binary with this one, under load and on its data (needs the git history)
	bin/quorate-chaos drill upgrade --binary bin/quorate
	$(GO) test -tags released -count 1 -run 'TestTheReleases|TestARollingUpgrade' ./chaos/internal/scenarios/

compose: ## Test docker-compose.yml, if there is a Docker engine
	cd e2e && $(GO) test -tags compose -count 1 ./compose/

peer: ## Test the Redis script that the benchmarks compare with (needs redis-server)
	$(GO) test -tags redis ./chaos/bench/internal/redispeer/

# Many of these tests wait for a client to retry, so more of them run at once than a small machine has processors.
clients: build ## Run real coding agents and SDKs through three nodes (needs Linux; see e2e/agents/install.sh); pass flags in ARGS
	e2e/agents/install.sh
	cd e2e/agents && $(GO) test -count 1 -parallel 4 -exec "$$PWD/isolate.sh" . $(ARGS)
	cd e2e && $(GO) test -count 1 -tags clouds -exec "$$PWD/agents/isolate.sh" -run 'CloudsSDKs|MocksRefusals' ./sdk

prices: ## Compare the price catalog with the genai-prices package, and with what its generator makes (needs Python)
	e2e/prices/install.sh
	cd e2e && $(GO) test -tags prices -count 1 -v ./prices/

catalog: ## Generate the price catalog from the sources pinned in e2e/prices (needs Python)
	e2e/prices/install.sh
	$(PRICES)/bin/python -B provider/catalog/generate/generate.py $(PRICES)/litellm-*.whl > $(PRICES)/public.jsonl
	mv $(PRICES)/public.jsonl provider/catalog/data/

bench: build ## Measure three nodes beside Redis (needs redis-server); pass flags in ARGS
	bin/quorate-chaos bench --binary bin/quorate $(ARGS)

bench-names: build ## Measure three nodes with a million names that have budgets; pass flags in ARGS
	bin/quorate-chaos bench --binary bin/quorate --only names $(ARGS)

bench-gateway: build ## Measure the gateway on this machine; pass flags in ARGS
	bin/quorate-chaos gateway --binary bin/quorate $(ARGS)

bench-budget: build ## Measure how much of a budget is spent before the first refusal; pass sessions in TRACE
	bin/quorate-chaos budget --binary bin/quorate $(if $(TRACE),--trace "$(TRACE)") $(ARGS)

# Each row is one of the comparisons in docs/benchmarks.md.
REPLAY = bin/quorate-chaos replay --virtual $(if $(TRACE),--trace "$(TRACE)") $(ARGS)
replay: build ## Replay hours of coding-agent sessions in virtual time: those of the CSV file TRACE, or generated ones
	$(REPLAY)
	$(REPLAY) --accounts 4 --itpm 200000
	$(REPLAY) --cache-ttl auto
	$(REPLAY) --cache-ttl auto --accounts 4 --itpm 200000
	$(REPLAY) --sessions 600
	$(REPLAY) --evict-early 0.1
	$(REPLAY) --clouds --duration 1h

replay-real: build ## Replay sessions through three real nodes for two minutes; pass flags in ARGS
	bin/quorate-chaos replay --binary bin/quorate $(if $(TRACE),--trace "$(TRACE)") $(ARGS)

# The linter includes go vet. Without the tags, vet also shows that the code still compiles.
lint: bin/golangci-lint ## Check the formatting and go.mod of both modules, and vet and lint them
	@test -z "$$(gofmt -l .)" || { echo "gofmt would change:"; gofmt -l .; exit 1; }
	set -e; for module in . e2e; do \
		cd "$(CURDIR)/$$module"; \
		$(GO) mod tidy -diff; \
		$(GO) vet ./...; \
		"$(CURDIR)/bin/golangci-lint" run --build-tags $(TAGS); \
	done

lint-examples: ## Lint and type-check the Python example (needs flake8 and mypy)
	$(FLAKE8) --max-line-length 88 examples
	$(MYPY) --strict --cache-dir /dev/null examples

lint-dashboard: ## Lint and type-check the dashboard's scripts (needs eslint and tsc)
	NODE_PATH=/usr/share/nodejs $(ESLINT) --format unix api/dashboard/assets
	$(TSC) -p api/dashboard

lint-clients: ## Lint and type-check the Python and TypeScript of e2e/agents
	e2e/agents/install.sh
	cd $(CLIENTS) && .venv/bin/flake8 --max-line-length 88 *.py && .venv/bin/mypy --strict --cache-dir /dev/null *.py
	cd $(CLIENTS) && export PATH="$$PWD/.node/bin:$$PWD/node_modules/.bin:$$PATH" && oxlint --deny-warnings *.ts && tsc

lint-prices: ## Lint and type-check the price catalog's generator
	e2e/prices/install.sh
	$(PRICES)/bin/flake8 --max-line-length 88 $(PRICE_SCRIPTS)
	$(PRICES)/bin/mypy --strict --cache-dir /dev/null $(PRICE_SCRIPTS)

lint-peer: ## Lint the Redis script (needs luacheck)
	luacheck --no-color --std lua51 --read-globals redis struct KEYS ARGV -- chaos/bench/internal/redispeer

bin/golangci-lint:
	GOBIN=$(CURDIR)/bin $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.13.2

clean: ## Remove binaries, and the data of "make run"
	rm -rf bin dist .run
