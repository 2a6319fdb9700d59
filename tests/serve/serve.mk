# The gateway's tests. KServe and Ray pin much, so they get a venv of their own.
SERVE_VENV ?= $(BUILD)/serve-venv
SERVE_PYTHON = TKD_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(CURDIR)/client/python:$(CURDIR)/tests/python \
	$(SERVE_VENV)/bin/python

.PHONY: test-serve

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
