#include "client/provider/run/memory.h"

#include <malloc.h>
#include <unistd.h>
#include <utlist.h>

enum {
    ALIGNMENT = 64
};

struct answer {
    struct link *link;
    tk_reply *reply;
    atomic_size_t references;
    pid_t process;
};

/* The ranges of the list never overlap. */
struct held {
    char *start;
    size_t size;
    struct answer *answer;
    const tk_tensor *tensor;
    atomic_uint *uses;
    struct held *prev, *next;
};

static pthread_mutex_t held_lock = PTHREAD_MUTEX_INITIALIZER; /* No other is taken under it. */
static struct held *all_held;
static OrtMemoryInfo *memory_info;

static void lock_held(void)
{
    pthread_mutex_lock(&held_lock);
}

static void unlock_held(void)
{
    pthread_mutex_unlock(&held_lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_held, unlock_held, unlock_held);
}

static void free_reply(struct link *link, tk_reply *reply)
{
    link_lock(link);
    tk_reply_free(reply);
    link_unlock(link);
}

struct answer *answer_create(struct link *link, tk_reply *reply)
{
    struct answer *answer = malloc(sizeof *answer);
    if (answer)
        *answer = (struct answer){link_retain(link), reply, 1, getpid()};
    else
        free_reply(link, reply);
    return answer;
}

static struct answer *answer_retain(struct answer *answer)
{
    answer->references++;
    return answer;
}

void answer_release(struct answer *answer)
{
    if (!answer || --answer->references > 0)
        return;
    free_reply(answer->link, answer->reply);
    link_release(answer->link);
    free(answer);
}

/* Copies out the first entry that overlaps the range, with a reference to its answer. */
static bool find_held(const void *start, size_t size, struct held *found)
{
    uintptr_t first = (uintptr_t)start;
    lock_held();
    struct held *held = size > 0 ? all_held : NULL;
    while (held &&
           ((uintptr_t)held->start >= first + size || (uintptr_t)held->start + held->size <= first))
        held = held->next;
    if (held) {
        *found = *held;
        answer_retain(held->answer);
    }
    unlock_held();
    return held != NULL;
}

static OrtStatus *check_process(const struct held *held)
{
    if (held->answer->process == getpid())
        return NULL;
    return ort_error(ORT_FAIL, "tkd: a tensor on the device stays with the parent of a fork");
}

/* So that the next reader need not fetch it again. */
static void replace_held(const struct held *old, const struct held *fetched)
{
    struct held *held;
    lock_held();
    DL_SEARCH_SCALAR(all_held, held, tensor, old->tensor);
    if (held) {
        held->answer = answer_retain(fetched->answer);
        held->tensor = fetched->tensor;
    }
    unlock_held();
    if (held)
        answer_release(old->answer);
}

/* Brings a resident tensor to the host. `held` is a copy, with a reference. */
static OrtStatus *fetch(struct held *held)
{
    TRY(check_process(held));
    *held->uses |= USE_READ;
    if (tk_tensor_data(held->tensor))
        return NULL;
    struct held old = *held;
    struct link *link = old.answer->link;
    tk_request *request = tk_op("Identity");
    tk_input_from(request, NULL, old.tensor);
    link_lock(link);
    tk_reply *reply = link_run(link, request);
    link_unlock(link);
    OrtStatus *status = link_status(link, reply);
    if (!status && tk_tensor_bytes(tk_output(reply, 0)) != old.size)
        status = ort_error(ORT_FAIL, "tkd: a resident tensor came back with another size");
    struct answer *answer = answer_create(link, reply);
    if (status || !answer) {
        answer_release(answer);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot count atomic references. */
        return status ? status : ort_no_memory();
    }
    held->answer = answer;
    held->tensor = tk_output(reply, 0);
    replace_held(&old, held);
    answer_release(old.answer);
    return NULL;
}

/* Removes the entry that `copy` is of, unless another thread has changed it. */
static void drop_held(const struct held *copy, bool write_back)
{
    struct held *held;
    lock_held();
    DL_SEARCH_SCALAR(all_held, held, tensor, copy->tensor);
    if (held && write_back)
        memcpy(held->start, tk_tensor_data(held->tensor), held->size);
    if (held)
        DL_DELETE(all_held, held);
    unlock_held();
    if (held)
        answer_release(held->answer);
    free(held);
}

/*
 * Makes a range ordinary memory again. If it is `doomed`, only what lies outside it matters.
 * What cannot be fetched stays held, so that no later reader takes the memory beneath for it.
 */
static OrtStatus *vacate(const char *start, size_t size, bool doomed)
{
    for (struct held held; find_held(start, size, &held);) {
        bool matters = !doomed || held.start < start || held.start + held.size > start + size;
        OrtStatus *status = matters ? fetch(&held) : NULL;
        if (!status)
            drop_held(&held, matters);
        answer_release(held.answer);
        TRY(status);
    }
    return NULL;
}

/* A program may bind the same memory again under another shape or type. */
static bool is_same_tensor(const struct tensor_view *view, const tk_tensor *tensor)
{
    tk_dtype dtype;
    return dtype_of_element(view->element, &dtype) && dtype == tk_tensor_dtype(tensor) &&
           view->rank == (size_t)tk_tensor_rank(tensor) &&
           (view->rank == 0 ||
            memcmp(view->dims, tk_tensor_shape(tensor), view->rank * sizeof *view->dims) == 0);
}

OrtStatus *memory_read(const struct tensor_view *view, const struct link *reader,
                       struct contents *contents)
{
    struct held held;
    *contents = (struct contents){view->data};
    if (!find_held(view->data, view->size, &held))
        return NULL;
    if (held.start != view->data || held.size != view->size) {
        answer_release(held.answer);
        return vacate(view->data, view->size, false);
    }
    bool fed = held.answer->link == reader && is_same_tensor(view, held.tensor);
    if (fed)
        *held.uses |= USE_FED;
    OrtStatus *status = fed ? check_process(&held) : fetch(&held);
    const void *data = tk_tensor_data(held.tensor);
    *contents = (struct contents){data, data ? NULL : held.tensor, held.answer};
    return status;
}

OrtStatus *memory_hold(const struct tensor_view *view, struct answer *answer,
                       const tk_tensor *tensor, atomic_uint *uses)
{
    if (view->size == 0)
        return NULL;
    TRY(vacate(view->data, view->size, true));
    struct held *held = malloc(sizeof *held);
    if (!held)
        return ort_no_memory();
    *held = (struct held){view->data, view->size, answer_retain(answer), tensor, uses};
    lock_held();
    DL_APPEND(all_held, held);
    unlock_held();
    return NULL;
}

static void *allocate(OrtAllocator *allocator, size_t size)
{
    (void)allocator;
    void *memory;
    return posix_memalign(&memory, ALIGNMENT, MAX(size, 1)) == 0 ? memory : NULL;
}

static void deallocate(OrtAllocator *allocator, void *memory)
{
    (void)allocator;
    ort->ReleaseStatus(vacate(memory, malloc_usable_size(memory), true));
    free(memory);
}

static const OrtMemoryInfo *describe(const OrtAllocator *allocator)
{
    (void)allocator;
    return memory_info;
}

/* An NPU without a vendor is what Python can name, and what no GPU's provider claims. */
OrtStatus *memory_allocator(OrtAllocator **allocator)
{
    static OrtAllocator only = {OLDEST_API, allocate, deallocate, describe, allocate};
    *allocator = &only;
    if (memory_info)
        return NULL;
    return ort->CreateMemoryInfo_V2("Tkd", OrtMemoryInfoDeviceType_NPU, 0, 0,
                                    OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator,
                                    &memory_info);
}

static bool is_ours(const OrtMemoryDevice *device)
{
    return ort_ep->MemoryDevice_AreEqual(device, ort_ep->MemoryInfo_GetMemoryDevice(memory_info));
}

static bool is_addressable(const OrtMemoryDevice *device)
{
    return is_ours(device) ||
           ort_ep->MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU ||
           ort_ep->MemoryDevice_GetMemoryType(device) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

static bool can_copy(const OrtDataTransferImpl *transfer, const OrtMemoryDevice *from,
                     const OrtMemoryDevice *to)
{
    (void)transfer;
    return (is_ours(from) || is_ours(to)) && is_addressable(from) && is_addressable(to);
}

static OrtStatus *copy_tensor(const OrtValue *source, OrtValue *target)
{
    struct tensor_view from, to;
    TRY(view_tensor(source, &from));
    TRY(view_tensor(target, &to));
    if (from.element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING || from.size != to.size)
        return ort_error(ORT_INVALID_ARGUMENT, "tkd: cannot copy strings, or to another size");
    struct contents contents;
    OrtStatus *status = memory_read(&from, NULL, &contents);
    if (!status)
        status = vacate(to.data, to.size, true);
    if (!status && to.size > 0)
        memmove(to.data, contents.data, to.size);
    answer_release(contents.answer);
    return status;
}

static OrtStatus *copy_tensors(OrtDataTransferImpl *transfer, const OrtValue **sources,
                               OrtValue **targets, OrtSyncStream **streams, size_t count)
{
    (void)transfer, (void)streams;
    for (size_t i = 0; i < count; i++)
        TRY(copy_tensor(sources[i], targets[i]));
    return NULL;
}

static void release_transfer(OrtDataTransferImpl *transfer)
{
    (void)transfer;
}

OrtDataTransferImpl *memory_transfer(void)
{
    static OrtDataTransferImpl only = {OLDEST_API, release_transfer, can_copy, copy_tensors};
    return &only;
}
