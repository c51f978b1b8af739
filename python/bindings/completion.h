#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <vector>

#include "kiln/runner.h"

namespace kiln::python {

/// Turns a request's outputs into Python's. It holds whatever must live as long as the request.
using ConvertOutputs = std::function<nanobind::object(const std::vector<Datum>&)>;

/// Calls `start` without the GIL. When the completion that it receives is called, `done` gets the
/// converted outputs or else an exception. Python's objects are touched only with the GIL.
void start_request(const std::function<void(Completion)>& start, ConvertOutputs convert,
                   nanobind::object done);

/// Refuses further requests, calls `cancel_all`, and waits until no completion needs the
/// interpreter.
void end_requests(nanobind::handle cancel_all);

}  // namespace kiln::python
