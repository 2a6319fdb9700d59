// Finds the most of -x and of x over a dispatch's results. Floats that are not negative are in the
// order of their bits, with NaN the largest, and a maximum is the same in any order.

layout(std430, binding = PEAKS_BINDING) buffer Peaks { int stored_peaks[]; };

ivec2 own_peaks = ivec2(0);

void note_peak(float x)
{
    own_peaks = max(own_peaks, ivec2(bits_of(x) ^ 0x80000000u, bits_of(x)));
}

// A stale read is too low, and so costs only an atomic that the invocation could have skipped.
void raise_peaks()
{
    if (own_peaks.x > stored_peaks[PEAKS_AT])
        atomicMax(stored_peaks[PEAKS_AT], own_peaks.x);
    if (own_peaks.y > stored_peaks[PEAKS_AT + 1])
        atomicMax(stored_peaks[PEAKS_AT + 1], own_peaks.y);
}
