# `make bundle`. Its suites are those that compute on the device and need nothing installed.
BUNDLE_SUITES := tfjs_vectors tfjs_edges tfjs_random large pausing server_queue server_models
BUNDLE_MODELS := resnet50 mobilenetv2 yolo minilm piper
BUNDLE_PROGRAMS := $(addprefix $(BUILD)/,tkd tkctl ceilings sow replay \
	$(BUNDLE_SUITES:%=tests/test_%) tests/bench_kernels tests/bench_sharing)
BUNDLE_CASES := $(addprefix $(BUILD)/cases/,ops $(BUNDLE_MODELS))
BUNDLE_MIB := 48

.PHONY: bundle

# The cases are recorded one at a time, as two exports at once would both install PyTorch.
bundle: ## Pack an archive that tests and measures another machine's GPU, with no network
	@.ci/install-packages build test
	@$(MAKE) $(SUBMAKE_FLAGS) $(BUNDLE_PROGRAMS)
	@$(MAKE) --no-print-directory --silent -j1 $(BUNDLE_CASES:=.ok)
	@tests/bundle/pack.sh $(BUILD)/tkd-$(VERSION)-$$(uname -m).tar.gz $(BUNDLE_MIB) \
		$(BUNDLE_PROGRAMS) $(BUNDLE_CASES)

$(BUILD)/cases/%.ok: $(wildcard tests/bundle/*.py tests/models/*.py) $(VENV)/models.ok
	@echo "Recording the answers for $*"
	@PYTHONPATH=client/python:tests/python:tests/models:tests/conformance \
		$(PYTHON) tests/bundle/record.py $(@:.ok=)
	@touch $@
$(BUILD)/cases/ops.ok: tests/conformance/known-failures.txt

$(BUILD)/sow: $(call objects,tests/bundle/sow.c)
	$(CC) $(TK_CFLAGS) $(LDFLAGS) $^ -o $@

$(BUILD)/replay: $(call objects,tests/bundle/replay.c client/cli/tensor/npy.c \
	client/cli/tensor/array.c) $(PROTO_OBJECTS) \
	$(BUILD)/libtkclient.a
	$(CC) $(TK_CFLAGS) $(LDFLAGS) $^ $(CLIENT_LIBS) $(shell pkg-config --libs jansson) -lm -o $@

pytest pytest-others: $(BUILD)/sow $(BUILD)/replay
