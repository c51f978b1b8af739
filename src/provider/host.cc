#include "provider/host.h"

#include <cstdlib>
#include <cstring>

#include "common/base/dtype.h"

namespace kiln::provider {
namespace {

const OrtApi* host_api = nullptr;
int host_version = 0;

}  // namespace

bool connect(const OrtApiBase& base) {
  // Asking for a version that it lacks would print an error.
  const char* minor = std::strchr(base.GetVersionString(), '.');
  host_version = minor ? static_cast<int>(std::strtol(minor + 1, nullptr, 10)) : 0;
  host_api = base.GetApi(std::clamp<int>(host_version, 1, ORT_API_VERSION));
  return host_version >= kApiVersion;
}

const OrtApi& ort() { return *host_api; }

void check(OrtStatus* status) {
  if (status) fail("{}", ort().GetErrorMessage(owned(status, ort().ReleaseStatus).get()));
}

OrtStatus* status_of(FunctionRef<void()> body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return ort().CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return ort().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

bool has_rank(const OrtTensorTypeAndShapeInfo* info) {
#if ORT_API_VERSION >= 24
  if (host_version >= 24) return ort().TensorTypeAndShape_HasShape(info);
#endif
  return get<size_t>(ort().GetDimensionsCount, info) > 0;
}

Tensor view_of(const OrtValue* value) {
  const auto info = owned(get<OrtTensorTypeAndShapeInfo*>(ort().GetTensorTypeAndShape, value),
                          ort().ReleaseTensorTypeAndShapeInfo);
  const auto code = get<ONNXTensorElementDataType>(ort().GetTensorElementType, info.get());
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype || dtype == DType::kString)
    fail("a tensor has element type {}", static_cast<int>(code));
  const OrtTensorTypeAndShapeInfo* shape = info.get();
  return Tensor::view(*dtype, get_all(ort().GetDimensionsCount, ort().GetDimensions, shape),
                      get<const void*>(ort().GetTensorData, value));
}

void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) {
  check(ort().Logger_LogMessage(logger, level, message.c_str(), __FILE__, __LINE__, "Kiln"));
}

}  // namespace kiln::provider
