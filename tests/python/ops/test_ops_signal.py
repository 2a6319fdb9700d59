"""Windows, Fourier transforms and mel filters. NumPy's double precision judges the transforms."""

import numpy as np
import pytest

from oracle import Oracle, Weight, seeded


def parts(z):
    return np.stack([z.real, z.imag], axis=-1).astype(np.float32)


def numbers(x):
    return x.astype(np.float64) @ np.array([1, 1j])[: x.shape[-1]]


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize(("size", "periodic"), [(0, 1), (1, 1), (7, 0), (400, 1)])
def test_window(oracle, op, size, periodic):
    oracle.check(op, [np.array(size)], {"periodic": periodic})


@pytest.mark.parametrize("length", [1, 5, 12, 1031])
@pytest.mark.parametrize(
    ("width", "attrs", "transform"),
    [
        (1, {}, np.fft.fft),
        (2, {}, np.fft.fft),
        (2, {"inverse": 1}, np.fft.ifft),
        (1, {"onesided": 1}, lambda z, *where: np.fft.rfft(z.real, *where)),
        (2, {"inverse": 1, "onesided": 1}, np.fft.irfft),
    ],
)
def test_dft(oracle, length, width, attrs, transform):
    x = seeded(2, 9, 3, width)
    expected = parts(transform(numbers(x), length, 1))[..., : 1 if len(attrs) == 2 else 2]
    oracle.check("DFT", [x, np.array(length), np.array(1)], attrs, expected=[expected])


@pytest.mark.parametrize(
    ("length", "dtype"),
    [
        (16384, np.float32),
        (2 * 3 * 37 * 41, np.float32),
        (3 * 4099, np.float32),
        (1031, np.float64),
    ],
)
def test_long_dft(client, length, dtype):
    """Small factors, middling ones, and a large prime. The error is a few roundings of the norm."""
    x = seeded(2, length, 2, dtype=dtype)
    z = np.fft.fft(numbers(x))
    expected = np.stack([z.real, z.imag], axis=-1).astype(dtype)
    bound = 20 * np.finfo(dtype).eps * np.sqrt(length)
    Oracle(client).check("DFT", [x], expected=[expected], rtol=0, atol=bound)


def test_long_frames(client):
    inputs = [seeded(1, 3000, 1) / 16, np.array(500), Weight(np.hanning(2048).astype(np.float32))]
    Oracle(client).check("STFT", inputs)


@pytest.mark.parametrize(("width", "onesided"), [(1, 1), (1, 0), (2, 0)])
def test_stft(oracle, width, onesided):
    x, window = seeded(2, 2000, width) / 2, np.hanning(400).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(numbers(x), 400, axis=1)[:, ::160]
    expected = parts(np.fft.fft(frames * window)[..., : 201 if onesided else 400])
    inputs = [x, np.array(160), Weight(window)]
    oracle.check("STFT", inputs, {"onesided": onesided}, expected=[expected])


@pytest.mark.parametrize(("filters", "length", "low"), [(80, 400, 0), (23, 511, 125)])
def test_mel_weights(oracle, filters, length, low):
    sizes = [np.array(size) for size in (filters, length, 16000)]
    oracle.check("MelWeightMatrix", [*sizes, np.float32(low), np.float32(7600)])


def test_bad_input(oracle):
    oracle.refuses("HannWindow", [np.array(-1)], match="at least 0")
    oracle.refuses("DFT", [seeded(1, 4, 3)], match="must end in an axis")
    oracle.refuses("DFT", [seeded(1, 4, 1), np.array(2**40)], match="limit", code="too_large")
    oracle.refuses("STFT", [seeded(1, 4, 1), np.array(0)], match="frame_step")
    oracle.refuses("STFT", [seeded(1, 4, 1), np.array(1), seeded(5)], match="longer than")
