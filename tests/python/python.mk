# The tests that go through the Python client. ARGS is passed to the runner, or to pytest.
VENV ?= $(BUILD)/venv
PYTHON = TKD_BUILD=$(abspath $(BUILD)) $(VENV)/bin/python
MYPY = $(PYTHON) -m mypy --config-file tests/python/mypy.ini --cache-dir $(BUILD)/mypy

QUICK_PYTESTS := test_agreement.py test_docs.py test_layout.py \
	$(patsubst %,client/test_%.py,client connection frigate session shared_array tkctl_files) \
	$(patsubst %,engine/test_%.py,devices llvmpipe) \
	$(patsubst %,ops/test_ops_%.py,lenient linear movement reduce) \
	$(patsubst %,plan/test_%.py,fusion lowering variants)
PYTESTS := pytest pytest-quick pytest-ops pytest-others

.PHONY: conformance conformance-quick $(PYTESTS) test-models test-minilm test-large-model \
	test-programs bench-frigate

$(VENV)/bin/python:
	@.ci/install-packages python
	python3 -m venv $(VENV)

# Each set of packages waits for the one that it includes.
$(VENV)/test.ok: tests/python/requirements.txt | $(VENV)/bin/python
$(VENV)/models.ok: tests/models/requirements.txt $(VENV)/test.ok
$(VENV)/lint.ok: tests/python/lint-requirements.txt $(VENV)/models.ok
$(VENV)/programs.ok: tests/programs/requirements.txt $(VENV)/models.ok
$(addprefix $(VENV)/,test.ok models.ok lint.ok programs.ok):
	@echo "Installing the Python packages of $< into $(VENV)"
	@$(PYTHON) -m pip install --quiet -r $<
	@touch $@

conformance: ## Run ONNX's published test cases
conformance conformance-quick: $(BUILD)/tkd $(VENV)/test.ok
	@$(PYTHON) tests/conformance/run.py $(if $(filter %-quick,$@),--each-op-once) $(ARGS)

pytest: ## Test the Python client, and ops against ONNX Runtime
pytest: SELECTION = tests/python
pytest-quick: SELECTION = -k 'not baseline' $(QUICK_PYTESTS:%=tests/python/%)
pytest-ops: SELECTION = tests/python/ops
pytest-others: SELECTION = tests/python --ignore tests/python/ops
$(PYTESTS): $(BUILD)/tkd $(BUILD)/tkctl $(BUILD)/tkplan $(VENV)/test.ok
	@$(PYTHON) -m pytest $(SELECTION) $(ARGS)

test-models: $(BUILD)/tkd $(VENV)/models.ok ## Fetch real models and compare with ONNX Runtime
	@$(PYTHON) tests/models/run.py $(ARGS)

test-minilm: $(BUILD)/tkd $(VENV)/models.ok ## The same for MiniLM alone, at many lengths
	@$(PYTHON) tests/models/run.py minilm-lengths $(ARGS)

test-large-model: $(BUILD)/tkd $(VENV)/test.ok ## Load a 3 GiB model; needs 7 GiB of disk
	@PYTHONPATH=client/python:tests/python $(PYTHON) tests/models/large.py $(ARGS)

test-programs: $(BUILD)/tkd $(PROVIDER) $(VENV)/programs.ok ## Run RapidOCR, Piper and a Frigate client on tkd
	@.ci/install-packages programs
	@$(PYTHON) -m pytest tests/programs $(ARGS)

bench-frigate: $(BUILD)/tkd $(PROVIDER) $(VENV)/programs.ok ## Time Frigate's detections, alone and beside OCR
	@.ci/install-packages programs
	@$(PYTHON) tests/programs/run.py $(ARGS)

lint-python: $(VENV)/lint.ok
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check --quiet .
	$(MYPY) docs client/demo client/examples client/python/tkclient tests/conformance tests/fuzz tests/lint
	$(MYPY) $(patsubst %,tests/serve/%.py,bench gateway peer relay)
	MYPYPATH=tests/drivers $(MYPY) tests/models tests/bench
	MYPYPATH=tests/models $(MYPY) $(wildcard tests/drivers/*.py)
	MYPYPATH=tests/models $(MYPY) tests/drivers/compilers
	MYPYPATH=tests/models:tests/conformance $(MYPY) tests/provider/survey.py
	MYPYPATH=tests/models:tests/conformance $(MYPY) tests/bundle
