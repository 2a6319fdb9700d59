#include "client/provider/provider.h"

#include "client/provider/base/terminate.h"
#include "client/provider/claim.h"
#include "client/provider/run/part.h"

struct provider {
    OrtEp ep;
    struct link *link;
    const OrtLogger *logger;
    bool has_parts;
    OrtStatus *failure; /* To claim nodes. */
};

static struct provider *provider_of(OrtEp *ep)
{
    return CONTAINER_OF(ep, struct provider, ep);
}

static const char *get_name(const OrtEp *ep)
{
    (void)ep;
    return PROVIDER_NAME;
}

static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *claims)
{
    struct provider *provider = provider_of(ep);
    const OrtNode *parent;
    TRY(ort->Graph_GetParentNode(graph, &parent));
    /* These releases give one name to the first part of every offer, so only one can be taken. */
    if (strverscmp(ort_version, "1.24.4") < 0 && (parent || provider->has_parts))
        return NULL;
    if (!provider->failure)
        provider->failure = claim_parts(provider->link, provider->logger, graph, claims);
    /* ONNX Runtime would only log this failure, and run every node itself. It heeds compile()'s. */
    return provider->failure ? claim_any_node(graph, claims) : NULL;
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **parts, OrtNode **context_nodes)
{
    (void)context_nodes;
    struct provider *provider = provider_of(ep);
    if (provider->failure)
        return ort->CreateStatus(ort->GetErrorCode(provider->failure),
                                 ort->GetErrorMessage(provider->failure));
    provider->has_parts = true;
    for (size_t i = 0; i < count; i++)
        TRY(part_compile(provider->link, graphs[i], fused[i], &parts[i]));
    return NULL;
}

static void release_parts(OrtEp *ep, OrtNodeComputeInfo **parts, size_t count)
{
    (void)ep;
    for (size_t i = 0; i < count; i++)
        part_free(parts[i]);
}

static OrtStatus *on_run_start(OrtEp *ep, const OrtRunOptions *options)
{
    (void)ep;
    terminate_watch(options);
    return NULL;
}

static OrtStatus *on_run_end(OrtEp *ep, const OrtRunOptions *options, bool synchronize)
{
    (void)ep, (void)options, (void)synchronize;
    terminate_watch(NULL);
    return NULL;
}

OrtStatus *provider_create(const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **ep)
{
    struct settings settings;
    TRY(settings_read(options, &settings));
    struct provider *provider = malloc(sizeof *provider);
    if (!provider)
        return ort_no_memory();
    *provider = (struct provider){{OLDEST_API, get_name, get_capability, compile, release_parts,
                                   .OnRunStart = on_run_start, .OnRunEnd = on_run_end},
                                  link_create(&settings),
                                  logger};
    if (!provider->link) {
        free(provider);
        return ort_no_memory();
    }
    *ep = &provider->ep;
    return NULL;
}

void provider_free(OrtEp *ep)
{
    ort->ReleaseStatus(provider_of(ep)->failure);
    link_release(provider_of(ep)->link);
    free(provider_of(ep));
}
