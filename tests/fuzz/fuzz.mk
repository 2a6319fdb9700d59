# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target. They are built by clang, in $(BUILD)/fuzz.
FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600
# gcc defines the macro by itself. With it, arenas let the sanitizer see every allocation.
FUZZ_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link \
	-fno-sanitize-recover=all -D__SANITIZE_ADDRESS__
# A sparse tensor may unpack to the size of any other, so the limits leave room for one.
FUZZ_FLAGS = -max_len=8192 -timeout=25 -rss_limit_mb=6000 -artifact_prefix=$(BUILD)/finding-$*- \
	-print_final_stats=1 $(ARGS)
# The daemon's threads free an input's memory after it is over, so leaks are sought only at exit.
run-fuzz-request run-fuzz-replay-request: FUZZ_FLAGS += -detect_leaks=0

.PHONY: fuzz fuzz-replay
.SECONDARY: $(call objects,$(wildcard tests/fuzz/*.c))
.PRECIOUS: $(BUILD)/fuzz_% $(BUILD)/seeds/%

fuzz: ## Run each fuzzer for FUZZ_SECONDS; FUZZERS='NAME...' picks some
fuzz-replay: ## Run the fuzzers over their seeds and the inputs that once failed
fuzz fuzz-replay:
	@.ci/install-packages build test fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going BUILD=$(BUILD)/fuzz VENV=$(VENV) CC=clang \
		CFLAGS='$(FUZZ_CFLAGS)' $(FUZZERS:%=run-$@-%)

run_fuzzer = $< $(FUZZ_FLAGS) $(1) $(BUILD)/seeds/$* $(wildcard tests/fuzz/regressions/$*) \
	2>$<.log && sed -n 's/^Done /$*: no finding in /p' $<.log || { tail -n 60 $<.log; false; }

run-fuzz-replay-%: $(BUILD)/fuzz_% $(BUILD)/seeds/%
	@$(call run_fuzzer,-runs=0)

run-fuzz-%: $(BUILD)/fuzz_% $(BUILD)/seeds/%
	@mkdir -p $(BUILD)/corpus/$*
	@$(call run_fuzzer,-max_total_time=$(FUZZ_SECONDS) $(BUILD)/corpus/$*)

$(BUILD)/seeds/%: $(addprefix tests/fuzz/,seeds.py models.txt requests.jsonl) $(VENV)/test.ok
	@$(RM) -r $@
	$(PYTHON) $< $* $@

$(BUILD)/fuzz_%: $(call objects,tests/fuzz/fuzz_%.c tests/fuzz/fuzz.c) $(BUILD)/libtkd.a
	$(CC) $(TK_CFLAGS) $(LDFLAGS) -fsanitize=fuzzer $(filter %.o,$^) $(filter %.a,$^) \
		$(DAEMON_LIBS) -o $@

$(BUILD)/fuzz_onnx: $(call objects,tests/fuzz/mutate_protobuf.c tests/support/onnx/planning.c)
$(BUILD)/fuzz_request: $(call objects,tests/fuzz/mutate_msgpack.c tests/fuzz/idle_gpu.c \
	tests/support/onnx/planning.c)
$(BUILD)/fuzz_reply: $(call objects,tests/fuzz/mutate_msgpack.c) $(LIBRARY_OBJECTS)
$(BUILD)/fuzz_npy: $(call objects,client/cli/tensor/npy.c client/cli/tensor/array.c)
