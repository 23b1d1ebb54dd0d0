GO ?= go

.PHONY: build run test race fuzz bench lint clean

build: ## Build bin/quorate and bin/quorate-chaos
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/...

run: build ## Run three nodes on loopback; Ctrl-C stops them all
	@scripts/run-cluster.sh bin/quorate examples/quorate.yaml .run

test: ## Run every test
	$(GO) test ./...

race: ## Run the tests under the race detector (needs a C compiler)
	$(GO) test -race ./...

fuzz: ## Run each fuzz target for FUZZTIME
	@scripts/fuzz.sh $(or $(FUZZTIME),10s)

bench: build ## Measure throughput and failover on this machine
	bin/quorate-chaos bench --binary bin/quorate

lint: bin/golangci-lint ## Check formatting, vet and lint
	@test -z "$$(gofmt -l .)" || { echo "gofmt would change:"; gofmt -l .; exit 1; }
	$(GO) vet ./...
	bin/golangci-lint run

bin/golangci-lint:
	GOBIN=$(CURDIR)/bin $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.13.2

clean: ## Remove binaries, and the data of "make run"
	rm -rf bin .run
