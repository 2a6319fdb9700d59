# Each tests/bench/bench_NAME.c is a benchmark, built like a suite so that it can check results.
BENCH_OBJECTS := $(call objects,$(wildcard tests/bench/*.c))
PEERS := $(BUILD)/peers
RESULTS ?= $(BUILD)/results
# MESA=PREFIX puts every engine on the software drivers of a Mesa that is installed there.
# It has a shader cache of its own: each version resizes the index that another has mapped.
BENCH_ENV = CK_DEFAULT_TIMEOUT=0 NODE_PATH=$(PEERS)/node_modules $(if $(MESA),$(MESA_ENV))
MESA_ENV = LD_LIBRARY_PATH=$(abspath $(MESA))/lib VK_ICD_FILENAMES=$(LAVAPIPE) \
	MESA_SHADER_CACHE_DIR=$(abspath $(BUILD))/mesa-cache
LAVAPIPE = $(or $(abspath $(wildcard $(MESA)/share/vulkan/icd.d/lvp_icd*.json)), \
	$(error MESA=$(MESA) has no lavapipe in share/vulkan/icd.d))

.PHONY: bench bench-ops bench-models bench-kernels bench-sharing bench-scaling bench-compare \
	bench-decode bench-plans bench-pipeline
.SECONDARY: $(BENCH_OBJECTS)

bench: ## Run the benchmarks, one after another
	@$(MAKE) --no-print-directory bench-plans
	@$(MAKE) --no-print-directory bench-ops
	@$(MAKE) --no-print-directory bench-models
	@$(MAKE) --no-print-directory bench-decode
	@$(MAKE) --no-print-directory bench-kernels
	@$(MAKE) --no-print-directory bench-sharing
	@$(MAKE) --no-print-directory bench-pipeline
	@$(MAKE) --no-print-directory bench-scaling
	@$(MAKE) --no-print-directory bench-frigate

bench-ops: ## Time ops beside TensorFlow.js on WebGL; ONLY='NAME...' picks workloads
	@.ci/install-packages build test bench
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/bench_ops $(PEERS)/installed
	@$(BENCH_ENV) ONLY='$(ONLY)' $(BUILD)/tests/bench_ops

bench-models: ## Time models beside ncnn, ONNX Runtime and TensorFlow.js; ONLY='NAME...' picks them
	@.ci/install-packages build bench
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/ceilings $(PEERS)/installed $(VENV)/bench.ok
	@$(BENCH_ENV) PYTHONPATH=client/python:tests/python:tests/models \
		$(PYTHON) tests/bench/models.py $(RESULTS) $(ONLY)

bench-compare: $(BUILD)/tkd $(VENV)/models.ok ## Time models beside the tkd that is in the folder OTHER
	@PYTHONPATH=client/python:tests/python:tests/models $(PYTHON) tests/bench/compare.py '$(OTHER)' $(ONLY)

bench-decode: $(BUILD)/tkd $(VENV)/models.ok ## Time SmolLM2's tokens; beside OTHER's tkd, and LLAMA's llama-bench
	@$(if $(LLAMA),$(MAKE) $(SUBMAKE_FLAGS) $(VENV)/bench.ok)
	@$(BENCH_ENV) PYTHONPATH=client/python:client/examples:tests/python:tests/models $(PYTHON) \
		tests/bench/decode.py $(if $(OTHER),--other '$(OTHER)') $(if $(LLAMA),--llama '$(LLAMA)') $(ARGS)

bench-plans: ## Count the models' dispatches and traffic; ONLY='NAME...' or all, ARGS='--family NAME'
	@$(MAKE) $(SUBMAKE_FLAGS) --silent $(CAPTURING_DAEMON) $(VENV)/models.ok
	@PYTHONPATH=client/python:tests/python:tests/models \
		$(PYTHON) tests/bench/plans.py $(dir $(CAPTURING_DAEMON)) $(ONLY) $(ARGS)

bench-kernels: ## Measure kernels against the device's bandwidth and arithmetic
	@.ci/install-packages build test
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/ceilings $(BUILD)/tests/bench_kernels $(VENV)/test.ok
	@$(BENCH_ENV) $(BUILD)/tests/bench_kernels
	@$(BENCH_ENV) PYTHONPATH=client/python:tests/python $(PYTHON) tests/bench/top_k.py

bench-sharing: ## Measure batching, latency under load, fairness and shared memory
	@.ci/install-packages build test
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/bench_sharing $(VENV)/models.ok
	@model=$$($(PYTHON) tests/models/fetch.py resnet50) && \
		$(BENCH_ENV) RESNET50="$$model" $(BUILD)/tests/bench_sharing

bench-pipeline: ## Measure a device's idle time, and urgent waits beside long jobs; ONLY='DEVICE...'
	@.ci/install-packages build test drivers
	@$(MAKE) $(SUBMAKE_FLAGS) all $(FAULTY_DAEMON) $(VENV)/models.ok
	@PYTHONPATH=client/python:tests/python:tests/drivers $(PYTHON) tests/bench/pipeline.py $(ONLY)

bench-scaling: ## Measure time and memory at ten times the usual tensor size and node count
	@.ci/install-packages build test
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/tests/bench_scaling
	@$(BENCH_ENV) $(BUILD)/tests/bench_scaling

$(PEERS)/installed: tests/bench/tfjs/package.json
	@echo "Installing the npm packages of $< into $(@D)"
	@mkdir -p $(@D) && cp $< $(@D)
	@npm install --prefix $(@D) --loglevel error --no-audit --no-fund --ignore-scripts
	@touch $@

$(VENV)/bench.ok: tests/bench/requirements.txt tests/bench/converter-requirements.txt $(VENV)/models.ok
	@echo "Installing the Python packages of tests/bench into $(VENV)"
	@$(PYTHON) -m pip install --quiet -r $<
	@$(PYTHON) -m pip install --quiet --no-deps -r $(word 2,$^)
	@touch $@

$(BUILD)/ceilings: $(call objects,tests/bench/ceilings.c) $(BUILD)/libtkd.a
	$(CC) $(TK_CFLAGS) $(LDFLAGS) $^ $(DAEMON_LIBS) -o $@

$(BUILD)/tests/bench_%: $(call objects,tests/bench/bench_%.c tests/bench/measure.c) $(TEST_ARCHIVES)
	$(link_suite)
