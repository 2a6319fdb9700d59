# ONNX Runtime's execution provider. Nothing else needs ONNX Runtime's headers.
PROVIDER := $(BUILD)/libonnxruntime_providers_tkd.so
PROVIDER_OBJECTS := $(call objects,$(wildcard client/provider/*.c client/provider/*/*.c))
ORT_INCLUDE ?= $(BUILD)/onnxruntime
ORT_HEADER := $(ORT_INCLUDE)/onnxruntime_c_api.h

.PHONY: provider

provider: $(PROVIDER) ## Fetch ONNX Runtime's headers, and build its execution provider

$(BUILD)/onnxruntime/onnxruntime_c_api.h:
	@.ci/install-packages provider
	@client/provider/fetch-headers.sh $(@D)

$(PROVIDER_OBJECTS): $(BUILD)/obj/%.o: %.c | missing-packages $(ORT_HEADER)
	@mkdir -p $(@D)
	$(CC) $(CLIENT_CPPFLAGS) -isystem $(ORT_INCLUDE) $(TK_CFLAGS) -MMD -MP -c $< -o $@

# It needs only the C library, so that it loads in any container. It is never unloaded, since
# tensors can outlive ONNX Runtime's environment.
$(PROVIDER): $(PROVIDER_OBJECTS) $(CLIENT_OBJECTS) client/provider/provider.map
	$(CC) $(TK_CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete \
		-Wl,--version-script,client/provider/provider.map $(filter %.o,$^) \
		-Wl,-Bstatic $(CLIENT_LIBS) -Wl,-Bdynamic -o $@
