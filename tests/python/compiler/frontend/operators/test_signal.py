import numpy as np
import pytest
from harness import assert_op_refused, check_op, const, random


def parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 3, 7, 8, 30, 97, 400, 1001, 65537])
def test_dft_of_any_length(length):
    x = random(2, length, 2, dtype=np.float64)
    z = x[..., 0] + 1j * x[..., 1]
    check_op("DFT", [x], parts(np.fft.fft(z)), dynamic=True, atol=1e-10)
    check_op("DFT", [x], parts(np.fft.ifft(z)), inverse=1)


@pytest.mark.parametrize("length", [4, 5, 13, 14])
def test_one_sided_transforms_cut_or_pad_to_a_length_given_at_run_time(length):
    x = random(6, 3, 2, dtype=np.float64)
    size = np.array(length)
    expected = parts(np.fft.rfft(x[..., 0], length, axis=0))
    check_op("DFT", [x[..., :1], size], expected, opset=17, axis=0, onesided=1)
    expected = np.fft.irfft(x[..., 0] + 1j * x[..., 1], length, axis=0)[..., None]
    check_op("DFT", [x, size, const(0)], expected, onesided=1, inverse=1)


def test_stft_of_a_dynamic_signal():
    x, window = random(2, 50, 1), random(12)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 12, axis=1)[:, ::5]
    expected = parts(np.fft.rfft(frames * window)).astype(np.float32)
    check_op("STFT", [x, const(5), const(window)], expected, dynamic=True)


def test_windows_and_mel_weights():
    check_op("HannWindow", [np.array(9)], np.hanning(9).astype("f"), periodic=0)
    check_op("BlackmanWindow", [const(9)], np.blackman(10)[:9], output_datatype=11)
    check_op("HammingWindow", [np.array(0)], np.zeros(0, "f"))
    edges = [const(20, "f"), const(7600, "f")]
    check_op("MelWeightMatrix", [const(40), const(400), const(16000), *edges])


def test_bad_sizes_are_refused():
    x = random(1, 8, 1)
    assert_op_refused("DFT", [x, np.array(0)], "length of the transform")
    assert_op_refused("DFT", [random(1, 8, 3)], "too many parts for one number")
    assert_op_refused("DFT", [x, None, const(-1)], "cannot be transformed")
    assert_op_refused("STFT", [x, np.array(0), random(4)], "frame step")
    assert_op_refused("STFT", [x, const(1), random(9)], "a frame and the signal")
    assert_op_refused("HannWindow", [np.array(-1)], "size of the window")
