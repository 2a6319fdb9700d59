# libtkclient, tkctl, the examples and the demo.
SONAME := libtkclient.so.1
PICTURE_PACKAGES := libjpeg libpng libwebpdemux libwebp
CLIENT_CPPFLAGS = $(COMMON_CPPFLAGS) -Iclient/lib \
	$(shell pkg-config --cflags $(MSGPACK) $(PICTURE_PACKAGES) 2>/dev/null) $(CPPFLAGS)
CLIENT_LIBS = $(shell pkg-config --libs $(MSGPACK))
LIBRARY_OBJECTS := $(call objects,$(wildcard client/lib/*.c client/lib/*/*.c))
CLIENT_OBJECTS := $(LIBRARY_OBJECTS) $(PROTO_OBJECTS)
CLI_OBJECTS := $(call objects,$(wildcard client/cli/*.c client/cli/*/*.c) proto/util/arena.c \
	proto/util/error.c proto/util/nearest.c proto/dtype.c proto/encoding.c)
EXAMPLES := $(patsubst client/%.c,$(BUILD)/%,$(wildcard client/examples/*.c))
OBJCOPY ?= objcopy

.PHONY: demo

all: $(BUILD)/libtkclient.so $(BUILD)/libtkclient.a $(BUILD)/tkctl

# The clients and proto/ see nothing of the daemon: not its packages, and no header by any path.
$(sort $(CLIENT_OBJECTS) $(CLI_OBJECTS)): $(BUILD)/obj/%.o: %.c | missing-packages
	@mkdir -p $(@D)
	$(CC) $(CLIENT_CPPFLAGS) $(TK_CFLAGS) -MMD -MP -c $< -o $@
	@! grep -qE '^([^ ]*\./)?daemon/' $(@:.o=.d) || { echo "$<: includes from daemon/" >&2; false; }

$(BUILD)/$(SONAME): $(CLIENT_OBJECTS) client/lib/tkclient.map
	$(CC) $(TK_CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME) \
		-Wl,--version-script,client/lib/tkclient.map $(CLIENT_OBJECTS) $(CLIENT_LIBS) -o $@

$(BUILD)/libtkclient.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

# The whole library as one object, in which every name but the tk_ ones is local.
$(BUILD)/obj/tkclient.o: $(CLIENT_OBJECTS)
	$(LD) -r $^ -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='tk_*' $@

$(BUILD)/libtkclient.a: $(BUILD)/obj/tkclient.o
	$(AR) rcs $@ $^

$(BUILD)/tkctl: $(CLI_OBJECTS) $(BUILD)/libtkclient.a
	$(CC) $(TK_CFLAGS) $(LDFLAGS) $^ $(CLIENT_LIBS) \
		$(shell pkg-config --libs jansson $(PICTURE_PACKAGES)) -lm -o $@

# Built as a user's program would be: with the public header and the shared library alone.
$(BUILD)/examples/%: client/examples/%.c client/lib/tkclient.h $(BUILD)/libtkclient.so
	@mkdir -p $(@D)
	$(CC) -Iclient/lib $(TK_CFLAGS) $(LDFLAGS) $< -L$(BUILD) -ltkclient $(EXAMPLE_LIBS) \
		-Wl,-rpath,'$$ORIGIN/..' -o $@
$(BUILD)/examples/classify: private EXAMPLE_LIBS = $(shell pkg-config --libs libjpeg libpng)

demo: ## Install missing packages, build, and show ops, a model and a load test
	@.ci/install-packages build
	@echo "Building..."
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all
	@client/demo/demo.sh $(BUILD)

$(BUILD)/tests/test_tkctl_formats: $(call objects,$(patsubst %,client/cli/%.c,tensor/array \
	tensor/literal tensor/npy core/text core/cli output/labels output/label_table \
	measure/histogram))
$(BUILD)/tests/test_tkctl_pictures $(BUILD)/tests/test_examples: private TEST_LIBS += \
	$(shell pkg-config --libs stb)
check-examples: $(EXAMPLES)
