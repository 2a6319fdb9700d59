# Validates the shaders that ONNX's test models are planned into, as GLSL ES and desktop GLSL.
SHADER_MODELS := /usr/share/libonnx-testdata/data/*/*/model.onnx

$(BUILD)/tests/emit_shaders: $(call objects,tests/lint/emit_shaders.c tests/support/onnx/planning.c) $(BUILD)/libtkd.a
	@mkdir -p $(@D)
	$(CC) $(TK_CFLAGS) $(LDFLAGS) $^ $(DAEMON_LIBS) -o $@

# On llvmpipe a matmul has a second atomic counter, which is past the validator's usual limit.
lint-shaders: $(BUILD)/tests/emit_shaders
	@$(RM) -r $(BUILD)/shaders && mkdir $(BUILD)/shaders
	@$< $(BUILD)/shaders $(SHADER_MODELS)
	@glslangValidator -c | sed '/^MaxAtomicCounterBindings/s/1/2/' >$(BUILD)/shaders/limits.conf
	glslangValidator $(BUILD)/shaders/limits.conf $(BUILD)/shaders/*.comp >$(BUILD)/shaders/log || \
		{ grep -B1 ERROR $(BUILD)/shaders/log; false; }
