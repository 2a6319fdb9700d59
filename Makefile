# Builds tkd, tkctl and libtkclient under $(BUILD). `make help` lists the targets.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

MSGPACK := $(shell pkg-config --exists msgpack-c 2>/dev/null && echo msgpack-c || echo msgpack)
DAEMON_PACKAGES := libuv $(MSGPACK) epoxy libprotobuf-c libxxhash libsystemd
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	-Wno-missing-field-initializers
COMMON_CPPFLAGS := -D_GNU_SOURCE -DTKD_VERSION='"$(VERSION)"' -I.
TK_CPPFLAGS = $(COMMON_CPPFLAGS) -Idaemon -Iclient/lib -Itests -I$(BUILD)/gen \
	$(shell pkg-config --cflags $(DAEMON_PACKAGES) 2>/dev/null) $(CPPFLAGS)
TK_CFLAGS = -std=c11 -fPIC -pthread $(WARNINGS) $(CFLAGS)
DAEMON_LIBS = $(shell pkg-config --libs $(DAEMON_PACKAGES)) -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
PROTO_OBJECTS := $(call objects,$(wildcard proto/*.c proto/*/*.c))
DAEMON_OBJECTS := $(call objects,$(wildcard daemon/*/*.c daemon/*/*/*.c)) $(BUILD)/gen/shaders.o \
	$(BUILD)/gen/onnx.pb-c.o
GENERATED_HEADERS := $(BUILD)/gen/onnx.pb-c.h
SHADERS := $(wildcard shaders/*.glsl daemon/kernels/*/*.comp daemon/kernels/*/*.glsl)

.PHONY: all clean help missing-packages
.DELETE_ON_ERROR:
.SECONDARY: $(BUILD)/gen/onnx.pb-c.c

all: $(BUILD)/tkd $(BUILD)/tkplan ## Build the daemon, the client library and the tools

missing-packages:
	@.ci/install-packages --list build

$(BUILD)/obj/%.o: %.c | missing-packages $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(TK_CPPFLAGS) $(TK_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c
	$(CC) $(TK_CPPFLAGS) $(TK_CFLAGS) -c $< -o $@

$(BUILD)/gen/shaders.c: shaders/embed.awk $(SHADERS)
	@mkdir -p $(@D)
	awk -f $^ >$@

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: daemon/onnx/%.proto | missing-packages
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

# The tests link the daemon's parts from this archive.
$(BUILD)/libtkd.a: $(DAEMON_OBJECTS) $(PROTO_OBJECTS)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/tkd: $(BUILD)/obj/daemon/main.o
$(BUILD)/tkplan: $(BUILD)/obj/daemon/tkplan.o
$(BUILD)/tkd $(BUILD)/tkplan: $(BUILD)/libtkd.a
	$(CC) $(TK_CFLAGS) $(LDFLAGS) $(filter %.o,$^) $< $(DAEMON_LIBS) -o $@

include client/client.mk client/provider/provider.mk packaging/packaging.mk
include $(wildcard shaders/shaders.mk) tests/tests.mk

clean: ## Remove everything that was built
	$(RM) -r $(BUILD)

help: ## List the targets
	@sed -n 's/^\([a-z%-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 16

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
