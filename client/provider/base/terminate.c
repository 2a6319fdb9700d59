#include "client/provider/base/terminate.h"

enum {
    SEARCHED_BYTES = 64, /* Fewer than a string and a map take, which the options hold. */
    NOT_FOUND = -1,
};

static int flag_offset = NOT_FOUND;
static _Thread_local const volatile char *flag;

/* The flag is the one byte that follows the setters, wherever this release has put it. */
void terminate_locate(void)
{
    OrtRunOptions *options = NULL;
    ort->ReleaseStatus(ort->CreateRunOptions(&options));
    const volatile char *bytes = (const volatile char *)options;
    for (int i = 0; options && i < SEARCHED_BYTES && flag_offset == NOT_FOUND; i++) {
        ort->ReleaseStatus(ort->RunOptionsSetTerminate(options));
        bool rose = bytes[i] == 1;
        ort->ReleaseStatus(ort->RunOptionsUnsetTerminate(options));
        if (rose && bytes[i] == 0)
            flag_offset = i;
    }
    ort->ReleaseRunOptions(options);
}

void terminate_watch(const OrtRunOptions *options)
{
    flag = options && flag_offset != NOT_FOUND ? (const char *)options + flag_offset : NULL;
}

bool terminate_is_set(void)
{
    return flag && *flag;
}
