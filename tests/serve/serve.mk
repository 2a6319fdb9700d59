# The gateway's tests. KServe and Ray pin much, so they get a venv of their own.
SERVE_VENV ?= $(BUILD)/serve-venv
# Little of it is ever imported, so that part is compiled on first use, and kept.
SERVE_PYTHON = PYTHONDONTWRITEBYTECODE= TKD_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(CURDIR)/client/python:$(CURDIR)/tests/python \
	$(SERVE_VENV)/bin/python

MODEL_PATHS := import sys; sys.path += ['tests/models']; from fetch import model_path; \
	print(*map(model_path, ['resnet50', 'minilm']))

.PHONY: test-serve test-serve-cluster bench-serve

$(SERVE_VENV)/bin/python:
	@.ci/install-packages python
	python3 -m venv $(SERVE_VENV)

$(SERVE_VENV)/quick.ok: tests/serve/requirements.txt | $(SERVE_VENV)/bin/python
$(SERVE_VENV)/full.ok: tests/serve/full-requirements.txt $(SERVE_VENV)/quick.ok
$(SERVE_VENV)/quick.ok $(SERVE_VENV)/full.ok:
	@echo "Installing the Python packages of $< into $(SERVE_VENV)"
	@$(SERVE_VENV)/bin/python -m pip install --quiet --no-compile -r $<
	@touch $@

test-serve: $(BUILD)/tkd $(SERVE_VENV)/quick.ok ## Test the gateway with Triton's client
	@$(SERVE_PYTHON) -m pytest tests/serve/test_gateway.py tests/serve/test_guard.py $(ARGS)

# Everything ends with these namespaces, however the tests do.
test-serve-cluster: $(BUILD)/tkd $(SERVE_VENV)/full.ok ## As root: test three Ray nodes in namespaces
	@.ci/install-packages cluster
	@unshare --net --pid --mount-proc --kill-child env \
		$(SERVE_PYTHON) -m pytest -s tests/serve/test_cluster.py $(ARGS)

bench-serve: $(BUILD)/tkd $(SERVE_VENV)/full.ok $(VENV)/models.ok ## Compare the gateway with the socket
	@$(SERVE_PYTHON) tests/serve/bench.py $$($(PYTHON) -c "$(MODEL_PATHS)") $(ARGS)
