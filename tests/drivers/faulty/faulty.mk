# The daemon with a stand-in for faulty drivers.
check-service $(PYTESTS): $(FAULTY_DAEMON)

$(FAULTY_DAEMON): private override LDFLAGS += -Xlinker --wrap=systemd_say_ready
$(FAULTY_DAEMON): $(call objects,daemon/main.c $(wildcard tests/drivers/faulty/*.c)) $(BUILD)/libtkd.a
	$(link_suite)

.PHONY: test-drops

test-drops: $(FAULTY_DAEMON) $(VENV)/models.ok ## Drop each dispatch of some real models in turn
	@$(PYTHON) tests/drivers/drops.py $(ARGS)
