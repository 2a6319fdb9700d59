/* The library's entry points, through which ONNX Runtime finds the device and makes providers. */
#include "client/provider/base/terminate.h"
#include "client/provider/provider.h"
#include "client/provider/run/memory.h"

/* NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names. */
OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t most, size_t *count);
OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);
/* NOLINTEND(readability-identifier-naming) */

static const char *get_name(const OrtEpFactory *factory)
{
    (void)factory;
    return PROVIDER_NAME;
}

static const char *get_vendor(const OrtEpFactory *factory)
{
    (void)factory;
    return "tkd";
}

static uint32_t get_vendor_id(const OrtEpFactory *factory)
{
    (void)factory;
    return 0;
}

static const char *get_version(const OrtEpFactory *factory)
{
    (void)factory;
    return TKD_VERSION;
}

/* The GPU is the daemon's, and a container may not see it. Every program has a CPU. */
static OrtStatus *get_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                              size_t hardware_count, OrtEpDevice **devices, size_t most,
                              size_t *count)
{
    *count = 0;
    for (size_t i = 0; i < hardware_count && most > 0; i++) {
        if (ort->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU)
            continue;
        OrtAllocator *allocator;
        TRY(memory_allocator(&allocator));
        TRY(ort_ep->CreateEpDevice(factory, hardware[i], NULL, NULL, &devices[0]));
        *count = 1;
        return ort_ep->EpDevice_AddAllocatorInfo(devices[0], allocator->Info(allocator));
    }
    return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                                  const OrtKeyValuePairs *const *metadata, size_t count,
                                  const OrtSessionOptions *options, const OrtLogger *logger,
                                  OrtEp **ep)
{
    (void)factory, (void)hardware, (void)metadata, (void)count;
    return provider_create(options, logger, ep);
}

static void release_provider(OrtEpFactory *factory, OrtEp *ep)
{
    (void)factory;
    provider_free(ep);
}

static OrtStatus *create_allocator(OrtEpFactory *factory, const OrtMemoryInfo *info,
                                   const OrtKeyValuePairs *options, OrtAllocator **allocator)
{
    (void)factory, (void)info, (void)options;
    return memory_allocator(allocator);
}

static void release_allocator(OrtEpFactory *factory, OrtAllocator *allocator)
{
    (void)factory, (void)allocator;
}

static OrtStatus *create_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer)
{
    (void)factory;
    *transfer = memory_transfer();
    return NULL;
}

static bool is_stream_aware(const OrtEpFactory *factory)
{
    (void)factory;
    return false;
}

static OrtStatus *create_stream(OrtEpFactory *factory, const OrtMemoryDevice *device,
                                const OrtKeyValuePairs *options, OrtSyncStreamImpl **stream)
{
    (void)factory, (void)device, (void)options;
    *stream = NULL;
    return NULL;
}

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t most, size_t *count)
{
    static OrtEpFactory factory = {
        .ort_version_supported = OLDEST_API,
        .GetName = get_name,
        .GetVendor = get_vendor,
        .GetVendorId = get_vendor_id,
        .GetVersion = get_version,
        .GetSupportedDevices = get_devices,
        .CreateEp = create_provider,
        .ReleaseEp = release_provider,
        .CreateAllocator = create_allocator,
        .ReleaseAllocator = release_allocator,
        .CreateDataTransfer = create_transfer,
        .IsStreamAware = is_stream_aware,
        .CreateSyncStreamForDevice = create_stream,
    };
    (void)name, (void)logger;
    ort = base->GetApi(OLDEST_API);
    if (!ort)
        return base->GetApi(1)->CreateStatus(ORT_FAIL, PROVIDER_NAME " needs ONNX Runtime 1.24");
    ort_ep = ort->GetEpApi();
    ort_version = base->GetVersionString();
    terminate_locate();
    *count = MIN(most, 1);
    if (most > 0)
        factories[0] = &factory;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory)
{
    (void)factory;
    return NULL;
}
