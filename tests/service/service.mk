# The tests of tkd as an installed service.
FAULTY_DAEMON := $(BUILD)/tests/tkd-faulty

.PHONY: stage test-systemd

check-install: stage
check-install: export COMPILE = $(CC) $(CFLAGS)

stage: override DESTDIR = $(BUILD)/stage
stage: override PREFIX = /opt/tkd
stage: all
	@$(RM) -r '$(DESTDIR)'
	@$(call each_installed,install)

$(BUILD)/tests/two_users: $(BUILD)/obj/tests/service/two_users.o $(TEST_ARCHIVES)
	$(link_suite)

test-systemd: deb ## As root: test the packages under a real systemd, in a throw-away system
	@.ci/install-packages test systemd
	@$(MAKE) $(SUBMAKE_FLAGS) --silent install $(FAULTY_DAEMON) $(BUILD)/tests/two_users \
		PREFIX=/usr/local DESTDIR='$(BUILD)/systemd/stage'
	@tests/service/sandbox.sh '$(BUILD)' $(ARGS)
