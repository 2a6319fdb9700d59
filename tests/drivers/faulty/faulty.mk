# The daemon with a stand-in for faulty drivers.
check-service pytest: $(FAULTY_DAEMON)

$(FAULTY_DAEMON): private override LDFLAGS += -Xlinker --wrap=systemd_say_ready
$(FAULTY_DAEMON): $(call objects,daemon/main.c $(wildcard tests/drivers/faulty/*.c)) $(BUILD)/libtkd.a
	$(link_suite)
