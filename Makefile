# Each script is a target. ARGS is passed on: make test ARGS='./pkg/webhook -v'
TARGETS := $(filter-out data,$(notdir $(wildcard scripts/*)))
# These use your kubeconfig or leave something on your machine, so they never run in Dapper.
HOST_TARGETS := demo install run tools build-machine test-machine

.DEFAULT_GOAL := build
.PHONY: $(TARGETS)

$(HOST_TARGETS):
	scripts/$@ $(ARGS)

$(filter-out $(HOST_TARGETS),$(TARGETS)):
	./.dapper $@ $(ARGS)
