/* RunOptions.terminate, which ONNX Runtime's interface can set and has no call to read. */
#ifndef TKD_PROVIDER_BASE_TERMINATE_H
#define TKD_PROVIDER_BASE_TERMINATE_H

#include "client/provider/base/ort.h"

/* Finds the flag. If that fails, ONNX Runtime alone heeds it, between one node and the next. */
void terminate_locate(void);
/* Names the options of the run that this thread is in; NULL once that is over. */
void terminate_watch(const OrtRunOptions *options);
bool terminate_is_set(void);

#endif
