// Range checks, which can fail their request.

layout(std430, binding = STATUS_BINDING) buffer Status { int status[]; };

// The first fault stays, with the value that caused it.
int op_check(int a, int low, int high, int fault)
{
    int at = REQUEST * STATUS_STRIDE;
    if ((a < low || a > high) && atomicCompSwap(status[at], 0, fault) == 0)
        status[at + 1] = a;
    return a;
}
