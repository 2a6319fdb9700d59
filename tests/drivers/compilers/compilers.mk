# The models' shaders under Mesa's compilers for real GPUs. ARGS is passed to the runner.
COMPILERS := $(BUILD)/drivers/compilers
CAPTURING_DAEMON := $(COMPILERS)/tkd
INTEL_SHIM := $(COMPILERS)/libintel_noop_drm_shim.so
COMPILE_TABLE = $(PYTHON) tests/drivers/compilers/run.py
mesa_root = $(BUILD)/drivers/root-$(1)
triplet_amd64 := x86_64-linux-gnu
triplet_arm64 := aarch64-linux-gnu

.PHONY: compile-table compile-table-quick compiler-root-amd64 compiler-root-arm64

compile-table: ## Compile the models' shaders with Mesa's compilers for real GPUs
	@.ci/install-packages build compilers compilers-all
	@$(MAKE) $(SUBMAKE_FLAGS) --silent $(CAPTURING_DAEMON) $(COMPILERS)/compile-amd64 \
		$(COMPILERS)/compile-arm64 $(INTEL_SHIM) $(VENV)/models.ok
	@$(COMPILE_TABLE) $(ARGS)

compile-table-quick: ## The same for MiniLM and AMD alone
	@.ci/install-packages build compilers
	@$(MAKE) $(SUBMAKE_FLAGS) --silent $(CAPTURING_DAEMON) $(COMPILERS)/compile-amd64 \
		$(VENV)/models.ok
	@$(COMPILE_TABLE) --models minilm --compilers radeonsi-aco radeonsi-llvm $(ARGS)

$(CAPTURING_DAEMON): $(call objects,daemon/main.c tests/drivers/compilers/capture.c) $(BUILD)/libtkd.a
	@mkdir -p $(@D)
	$(CC) $(TK_CFLAGS) $(LDFLAGS) -Xlinker --wrap=plan_build $^ $(DAEMON_LIBS) -o $@

compiler-root-amd64 compiler-root-arm64: compiler-root-%:
	@tests/drivers/debian-root.sh $* $(call mesa_root,$*)

# The root's libraries want a newer C library than the one linked here, and get it when run.
$(COMPILERS)/compile-%: tests/drivers/compilers/compile.c | compiler-root-%
	@mkdir -p $(@D)
	$(triplet_$*)-gcc -std=c11 -D_GNU_SOURCE -O2 $(WARNINGS) $< -o $@ -Wl,--allow-shlib-undefined \
		$(addprefix $(call mesa_root,$*)/usr/lib/$(triplet_$*)/,libEGL.so.1 libGLESv2.so.2)

$(INTEL_SHIM): tests/drivers/compilers/intel-shim.sh | compiler-root-amd64
	$< $(call mesa_root,amd64) $@
