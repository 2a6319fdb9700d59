// The end of every shader. A group counts itself once all of it has finished, by which the daemon
// knows that the device neither dropped a dispatch nor cut it short.

layout(binding = 0) uniform atomic_uint tally;

void main()
{
    compute();
#ifdef PEAKS_BINDING
    raise_peaks();
#endif
#if !WHOLE_GROUPS
    barrier();
#endif
    if (IN_GROUP == 0)
        atomicCounterIncrement(tally);
}
