"""The module that defines ONNX Runtime's session, which some libraries import by name."""

import sys

from tensorkiln._ort_values import IOBinding, OrtValue

# `replace_onnxruntime` makes a session class of its own, which holds its options.
InferenceSession = sys.modules[__name__.partition(".")[0]].InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
