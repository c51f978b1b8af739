#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <vector>

#include "common/base/error.h"
#include "common/base/function_ref.h"
#include "kiln/tensor.h"

// Calling ONNX Runtime, and being called by it.

namespace kiln::provider {

/// The oldest interface that has plugin providers: that of ONNX Runtime 1.23.
inline constexpr uint32_t kApiVersion = 23;

/// Must come first. Returns false if ONNX Runtime is too old.
bool connect(const OrtApiBase& base);
const OrtApi& ort();

/// Throws the status's message, if there is one.
void check(OrtStatus* status);

/// Null, or a status with the message of what `body` threw.
OrtStatus* status_of(FunctionRef<void()> body) noexcept;

/// Calls a function that gives its result through its last parameter.
template <class Result, class... Parameters>
Result get(OrtStatus* (*function)(Parameters...) noexcept, auto... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

/// Calls a pair of functions that count some items, and then fill an array with them.
template <class Item, class Owner>
std::vector<Item> get_all(OrtStatus* (*count)(const Owner*, size_t*) noexcept,
                          OrtStatus* (*fill)(const Owner*, Item*, size_t) noexcept,
                          const Owner* owner) {
  std::vector<Item> items(get<size_t>(count, owner));
  if (!items.empty()) check(fill(owner, items.data(), items.size()));
  return items;
}

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* object, void (*release)(T*)) {
  return {object, release};
}

/// False also where ONNX Runtime cannot tell an unknown rank from a scalar's.
bool has_rank(const OrtTensorTypeAndShapeInfo* info);

/// The elements must be numbers. Those narrower than a byte are still packed.
Tensor view_of(const OrtValue* value);

void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message);

}  // namespace kiln::provider
