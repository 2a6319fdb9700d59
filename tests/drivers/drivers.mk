# The tests on drivers that need no hardware. DRIVERS and WORKLOADS pick a part.
RIG_PROGRAMS = all $(FAULTY_DAEMON) $(BUILD)/drivers/hazard $(BUILD)/drivers/no_barriers.so \
	$(addprefix $(BUILD)/tests/test_tfjs_,vectors edges random)

.PHONY: test-drivers test-drivers-quick

include $(wildcard tests/drivers/*/*.mk)

ifeq ($(DRIVERS)$(WORKLOADS),)
test-drivers: compile-table test-drops
test-drivers-quick: compile-table-quick
endif

test-drivers: ## Run the ops and models on other drivers and as every family, which takes hours
test-drivers-quick: ## A few minutes of that
test-drivers test-drivers-quick:
	@.ci/install-packages build test drivers
	@$(MAKE) $(SUBMAKE_FLAGS) --silent $(RIG_PROGRAMS) $(VENV)/models.ok
	@$(PYTHON) tests/drivers/run.py $(if $(filter %-quick,$@),--quick) \
		--drivers $(DRIVERS) --workloads $(WORKLOADS:%='%')

$(BUILD)/drivers/hazard: $(call objects,tests/drivers/hazard.c)
	@mkdir -p $(@D)
	$(CC) $(TK_CFLAGS) $(LDFLAGS) $^ $(shell pkg-config --libs epoxy) -o $@

# Once it is preloaded, its soname makes it the library that zink opens.
$(BUILD)/drivers/no_barriers.so: $(call objects,tests/drivers/no_barriers.c)
	@mkdir -p $(@D)
	$(CC) $(TK_CFLAGS) $(LDFLAGS) -shared -Xlinker -soname=libvulkan.so.1 $^ -o $@
