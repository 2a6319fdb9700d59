# Each tests/*/test_NAME.c is a Check suite, built as $(BUILD)/tests/test_NAME.
SUITE_SOURCES := $(wildcard tests/*/test_*.c)
SUITES ?= $(patsubst test_%.c,%,$(notdir $(SUITE_SOURCES)))
QUICK_SUITES = $(filter-out large service tfjs_edges tfjs_random,$(SUITES))
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SUBMAKE_FLAGS = --no-print-directory $(JOBS)
RUN_TESTS = $(SUBMAKE_FLAGS) --keep-going --output-sync=target
TEST_LIBS = $(shell pkg-config --libs check jansson) $(DAEMON_LIBS)
TEST_ARCHIVES := $(BUILD)/libsupport.a $(BUILD)/libtkd.a

.PHONY: test check suites test-asan test-tsan

# A second make does the work, so that it sees the packages that were just installed. The longest
# jobs come first, so that the cores finish together.
test: ## Install missing packages, then build and run all the tests
	@.ci/install-packages build test
	@$(MAKE) $(RUN_TESTS) pytest-ops pytest-others conformance suites
	@echo "All tests passed."

check: ## Build, and run a quick part of the tests of every layer
	@$(MAKE) $(RUN_TESTS) pytest-quick conformance-quick $(QUICK_SUITES:%=check-%)
	@echo "The quick tests passed. make test runs them all."

suites: $(SUITES:%=check-%)

check-%: $(BUILD)/tests/test_% all ## Run one suite, such as check-onnx
	@$<

$(BUILD)/libsupport.a: $(call objects,$(wildcard tests/support/*.c tests/support/*/*.c)) \
	$(LIBRARY_OBJECTS)
	$(RM) $@
	$(AR) rcs $@ $^

define link_suite
@mkdir -p $(@D)
$(CC) $(TK_CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(TEST_LIBS) -o $@
endef

# A suite that needs more objects names them: $(BUILD)/tests/test_NAME: OBJECTS
suite_of = $(addprefix $(BUILD)/tests/,$(basename $(notdir $(1))))
$(foreach source,$(SUITE_SOURCES),$(eval $(call suite_of,$(source)): $(call objects,$(source))))
$(call suite_of,$(SUITE_SOURCES)): $(TEST_ARCHIVES)
	$(link_suite)

STARVING := $(foreach name,malloc calloc realloc reallocarray strdup mmap mremap,-Xlinker --wrap=$(name))
$(BUILD)/tests/test_client $(BUILD)/tests/test_no_memory: private override LDFLAGS += $(STARVING)

test-asan: SANITIZE := address,undefined -fno-sanitize-recover=all
test-tsan: SANITIZE := thread
# Its shadow memory for the large tensors takes gigabytes, and they add no concurrency.
test-tsan: SKIPPED := large
test-asan: ## Run the suites under AddressSanitizer and UBSan
test-tsan: ## Run the suites under ThreadSanitizer
# The driver is not instrumented, so compiling the same shaders again would show nothing.
test-asan test-tsan: export TKD_TEST_SHADER_CACHE = $(abspath $(BUILD))/shader-cache
test-asan test-tsan: test-%:
	@$(MAKE) $(RUN_TESTS) suites BUILD=$(BUILD)/$* \
		SUITES='$(filter-out $(SKIPPED),$(SUITES))' \
		CFLAGS='-O1 -g -fno-omit-frame-pointer -fsanitize=$(SANITIZE)'

include tests/lint/lint.mk tests/python/python.mk tests/bench/bench.mk tests/service/service.mk
include tests/provider/provider.mk
include tests/fuzz/fuzz.mk tests/soak/soak.mk tests/bundle/bundle.mk tests/drivers/drivers.mk
include tests/serve/serve.mk
