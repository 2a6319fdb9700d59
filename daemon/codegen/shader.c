#include "codegen/shader.h"

const char *shader_version(const struct device_limits *limits, bool desktop)
{
    if (desktop)
        return "#version 430\n";
    return limits->texture_buffers ? "#version 320 es\n" : "#version 310 es\n";
}
