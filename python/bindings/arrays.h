#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "kiln/tensor.h"

namespace kiln::python {

namespace nb = nanobind;

/// The Python objects whose memory some tensors refer to.
using Borrowed = std::vector<nb::object>;

/// Must come before any other function here.
void import_numpy();

/// Whether it is a tensor of another library than NumPy, which DLPack can read.
bool is_foreign(nb::handle value);

/// Takes whatever `numpy.asarray` or DLPack does, and keeps its element type. The tensor refers to
/// the array's own memory if that is contiguous, aligned and in native byte order.
Tensor to_tensor(nb::handle value, Borrowed& borrowed);

/// Always refers to the array's own memory, and throws if Kiln cannot write a tensor there.
Tensor to_writable_tensor(nb::handle value, Borrowed& borrowed);

/// Makes a vector of a list of Python numbers or strings, which have no element type of their own.
/// Integers may become floats, but floats never become integers.
Tensor list_to_tensor(nb::handle list, DType dtype, Borrowed& borrowed);

/// The array shares the tensor's memory and keeps it alive.
nb::object to_array(const Tensor& tensor);

}  // namespace kiln::python
