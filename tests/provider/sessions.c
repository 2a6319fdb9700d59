/*
 * A program on ONNX Runtime's C interface: sessions RUNTIME.so PROVIDER.so MODEL COUNT.
 * The model rotates 256 floats by one place. Each session runs it three times on the device.
 */
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>

enum {
    LENGTH = 256,
    TURNS = 3,
};

static const OrtApi *ort;

static void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    (void)fprintf(stderr, "sessions: %s\n", complaint);
    exit(EXIT_FAILURE);
}

static void check(OrtStatus *status)
{
    require(!status, status ? ort->GetErrorMessage(status) : "");
}

static const OrtEpDevice *find_device(OrtEnv *environment, const char *library)
{
    const OrtEpDevice *const *devices;
    size_t count;
    check(ort->RegisterExecutionProviderLibrary(environment, "tkd", library));
    check(ort->GetEpDevices(environment, &devices, &count));
    for (size_t i = 0; i < count; i++)
        if (strcmp(ort->EpDevice_EpName(devices[i]), "TkdExecutionProvider") == 0)
            return devices[i];
    return NULL;
}

/* Frees the input. */
static OrtValue *run_bound(OrtSession *session, OrtValue *input, const OrtMemoryInfo *device)
{
    OrtIoBinding *binding;
    OrtAllocator *allocator;
    OrtValue **outputs;
    size_t count;
    check(ort->CreateIoBinding(session, &binding));
    check(ort->BindInput(binding, "x", input));
    check(ort->BindOutputToDevice(binding, "y", device));
    check(ort->RunWithBinding(session, NULL, binding));
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->GetBoundOutputValues(binding, allocator, &outputs, &count));
    OrtValue *output = outputs[0];
    allocator->Free(allocator, (void *)outputs);
    ort->ReleaseIoBinding(binding);
    ort->ReleaseValue(input);
    return output;
}

static OrtValue *wrap(float *numbers)
{
    OrtMemoryInfo *host;
    OrtValue *value;
    check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
    check(ort->CreateTensorWithDataAsOrtValue(host, numbers, LENGTH * sizeof *numbers,
                                              (int64_t[]){LENGTH}, 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
    ort->ReleaseMemoryInfo(host);
    return value;
}

static void use_session(OrtEnv *environment, const OrtEpDevice *device, const char *model)
{
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateSessionOptions(&options));
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, environment, &device, 1,
                                                        (const char *[]){"priority"},
                                                        (const char *[]){"low"}, 1));
    check(ort->CreateSession(environment, model, options, &session));
    ort->ReleaseSessionOptions(options);

    float numbers[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        numbers[i] = (float)i;
    OrtValue *value = wrap(numbers), *result = wrap(numbers);
    for (int turn = 0; turn < TURNS; turn++)
        value = run_bound(session, value,
                          ort->EpDevice_MemoryInfo(device, OrtDeviceMemoryType_DEFAULT));
    ort->ReleaseSession(session); /* The tensor outlives it. */
    check(ort->CopyTensors(environment, (const OrtValue *[]){value}, &result, NULL, 1));
    for (int i = 0; i < LENGTH; i++)
        require(numbers[(i + TURNS) % LENGTH] == (float)i, "the result is wrong");
    ort->ReleaseValue(value);
    ort->ReleaseValue(result);
}

int main(int argc, char **argv)
{
    require(argc == 5, "it takes RUNTIME.so PROVIDER.so MODEL COUNT");
    void *runtime = dlopen(argv[1], RTLD_NOW);
    require(runtime, "cannot load ONNX Runtime");
    const OrtApiBase *(*get_base)(void) = dlsym(runtime, "OrtGetApiBase");
    ort = get_base()->GetApi(ORT_API_VERSION);

    OrtEnv *environment;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "sessions", &environment));
    const OrtEpDevice *device = find_device(environment, argv[2]);
    require(device, "the provider offers no device");
    for (long left = strtol(argv[4], NULL, 10); left > 0; left--)
        use_session(environment, device, argv[3]);
    check(ort->UnregisterExecutionProviderLibrary(environment, "tkd"));
    ort->ReleaseEnv(environment);
    return EXIT_SUCCESS;
}
