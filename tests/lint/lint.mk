# `make lint`. A C file is checked again only when it, a header it includes or the rules change.
sources = $(shell find .ci client daemon packaging proto shaders tests $(wildcard examples systemd) \
	-name build -prune -o -type f $(1) -print)
LINT_C ?= $(call sources,-name '*.[ch]')
SHELL_SCRIPTS = $(shell grep -lE '^.!/.*[/ ](ba)?sh$$' $(call sources,\( -perm -u+x -o -name '*.sh' \)))

.PHONY: lint lint-all lint-layout lint-c lint-shell lint-python lint-shaders

lint: ## Install the linters, then check the layout, C, shaders, shell and Python
	@.ci/install-packages build test lint python
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going --output-sync=target lint-all

lint-all: lint-layout lint-c lint-shaders lint-shell lint-python

lint-layout: ## Check that includes run one way, folders are small and structs' names differ
	@python3 tests/lint/layout.py

lint-c: $(patsubst %,$(BUILD)/lint/%.ok,$(LINT_C))

PROVIDER_LINT := $(patsubst %,$(BUILD)/lint/%.ok,$(wildcard */provider/*.[ch] */provider/*/*.[ch]))
$(PROVIDER_LINT): | $(ORT_HEADER)
$(PROVIDER_LINT): private TK_CPPFLAGS += -isystem $(ORT_INCLUDE)

$(BUILD)/lint/%.c.ok: %.c .clang-format .clang-tidy | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@echo "lint $<"
	@clang-format --dry-run --Werror $<
	@$(CC) $(TK_CPPFLAGS) $(TK_CFLAGS) -g0 -Werror -MMD -MP -MT $@ -MF $@.d -S $< -o /dev/null
	@clang-tidy --quiet $< -- $(TK_CPPFLAGS) -std=c11 $(WARNINGS) -fno-caret-diagnostics
	@touch $@

# Each header must also compile alone.
$(BUILD)/lint/%.h.ok: %.h .clang-format | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@clang-format --dry-run --Werror $<
	@echo '#include "$<"' | $(CC) $(TK_CPPFLAGS) $(TK_CFLAGS) -Werror -fsyntax-only -x c -
	@touch $@

lint-shell:
	shellcheck $(SHELL_SCRIPTS) packaging/completion.bash tests/bundle/environment.sh

-include $(shell find $(BUILD)/lint -name '*.d' 2>/dev/null)
