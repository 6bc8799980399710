# Each script is a target. ARGS is passed on: make test ARGS='./pkg/webhook -v'
TARGETS := $(filter-out data,$(notdir $(wildcard scripts/*)))

.DEFAULT_GOAL := build
.PHONY: $(TARGETS)

$(TARGETS):
	scripts/$@ $(ARGS)
