# The tests of ONNX Runtime's execution provider. ARGS is passed to the runner, or to pytest.
SESSIONS := $(BUILD)/tests/sessions

.PHONY: test-provider test-provider-asan test-provider-cases test-provider-models
.PHONY: test-transformers test-container

$(SESSIONS): tests/provider/sessions.c | $(ORT_HEADER)
	@mkdir -p $(@D)
	$(CC) -isystem $(ORT_INCLUDE) $(TK_CFLAGS) $(LDFLAGS) $< -ldl -o $@

test-provider: all $(PROVIDER) $(SESSIONS) $(VENV)/test.ok ## Test the execution provider
	@$(PYTHON) -m pytest tests/provider $(ARGS)

test-provider-asan: $(BUILD)/tkd $(ORT_HEADER) $(VENV)/test.ok ## Make 1,000 sessions under ASan
	@$(MAKE) $(SUBMAKE_FLAGS) --silent provider $(BUILD)/asan/tests/sessions BUILD=$(BUILD)/asan \
		ORT_INCLUDE=$(ORT_INCLUDE) \
		CFLAGS='-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all'
	@TKD_TEST_SANITIZED=$(abspath $(BUILD))/asan $(PYTHON) -m pytest tests/provider -k c_program

test-provider-cases: $(BUILD)/tkd $(PROVIDER) $(VENV)/models.ok ## Run ONNX's cases through it
	@$(PYTHON) tests/provider/survey.py cases $(ARGS)

test-provider-models: $(BUILD)/tkd $(PROVIDER) $(VENV)/models.ok ## Check and time real models on it
	@$(PYTHON) tests/provider/survey.py models $(ARGS)

test-transformers: $(BUILD)/tkd $(PROVIDER) $(VENV)/programs.ok ## Run Optimum and the like on it
	@$(PYTHON) -m pytest tests/programs/transformers_check.py $(ARGS)

test-container: $(BUILD)/tkd $(PROVIDER) $(VENV)/models.ok ## As root: try the containers' recipe
	@.ci/install-packages drivers
	@$(PYTHON) -m pytest tests/provider/container_check.py $(ARGS)
