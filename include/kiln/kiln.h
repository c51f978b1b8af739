// The C API over Kiln's runtime. It is C99, and runs models whose inputs and outputs are tensors.
//
// A function that can fail returns a status, and `kiln_last_error` then has the cause. Whatever it
// was to create is null. Any number of threads may share a runner.
//
// Later releases only add functions and constants. The two structs that are defined here never
// change, and a caller should treat a status that it does not know as a failure.

#ifndef KILN_KILN_H
#define KILN_KILN_H

// NOLINTBEGIN(modernize-*,readability-identifier-naming)

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum kiln_status {
  KILN_OK = 0,
  KILN_ERROR = 1,  ///< Bad input of any kind.
  KILN_QUEUE_FULL = 2,
  KILN_DEADLINE_EXCEEDED = 3,
  KILN_CANCELLED = 4,
  KILN_INTERNAL_ERROR = 5,  ///< A bug in Kiln, or the system ran out of something.
} kiln_status;

/// An element type, numbered as in ONNX. Those that have no name here work too. A type narrower
/// than a byte takes a byte for each element.
typedef int32_t kiln_dtype;
enum {
  KILN_FLOAT32 = 1,
  KILN_UINT8 = 2,
  KILN_INT8 = 3,
  KILN_UINT16 = 4,
  KILN_INT16 = 5,
  KILN_INT32 = 6,
  KILN_INT64 = 7,
  KILN_STRING = 8,  ///< Each element is a `kiln_string`.
  KILN_BOOL = 9,
  KILN_FLOAT16 = 10,
  KILN_FLOAT64 = 11,
  KILN_UINT32 = 12,
  KILN_UINT64 = 13,
  KILN_COMPLEX64 = 14,
  KILN_COMPLEX128 = 15,
  KILN_BFLOAT16 = 16,
};

enum { KILN_DYNAMIC = -1 };

/// Bytes that need not end in a zero.
typedef struct kiln_string {
  const char* data;
  size_t size;
} kiln_string;

/// A dense, row-major array, aligned to its element type. In the description of an input or output,
/// `data` is null and a size may be `KILN_DYNAMIC`.
typedef struct kiln_tensor {
  const char* name;
  kiln_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const void* data;
} kiln_tensor;

typedef struct kiln_runner kiln_runner;
typedef struct kiln_options kiln_options;
typedef struct kiln_result kiln_result;

/// The release, such as "0.1.0".
const char* kiln_version(void);

/// The message of this thread's latest failure. It lasts until the next.
const char* kiln_last_error(void);

/// Options start with the defaults of `kiln::RunnerOptions`, which describes them. Their values are
/// checked by `kiln_runner_load`.
kiln_status kiln_options_create(kiln_options** options);
void kiln_options_free(kiln_options* options);
kiln_status kiln_options_set_threads(kiln_options* options, int threads);
kiln_status kiln_options_set_replicas(kiln_options* options, int replicas);
kiln_status kiln_options_set_queue_size(kiln_options* options, int64_t queue_size);
kiln_status kiln_options_set_batching(kiln_options* options, const char* axis, int64_t max_size,
                                      int64_t timeout_ns);
kiln_status kiln_options_add_plugin(kiln_options* options, const char* library);
/// Freezes the input, or replaces the weight, that `tensor` names. It is copied.
kiln_status kiln_options_freeze(kiln_options* options, const kiln_tensor* tensor);

/// Opens the package in `files`. `options` may be null.
kiln_status kiln_runner_load(const char* const* files, size_t file_count,
                             const kiln_options* options, kiln_runner** runner);
/// The same for the contents of a package's file, which are copied.
kiln_status kiln_runner_load_bytes(const void* bytes, size_t size, const kiln_options* options,
                                   kiln_runner** runner);
/// No call on the runner may be in progress. Its results stay valid.
void kiln_runner_free(kiln_runner* runner);

/// Descriptions in the model's order, which last as long as the runner.
const kiln_tensor* kiln_runner_inputs(const kiln_runner* runner, size_t* count);
const kiln_tensor* kiln_runner_outputs(const kiln_runner* runner, size_t* count);

/// The model's metadata property of that key, or null. It lasts as long as the runner.
const char* kiln_runner_metadata(const kiln_runner* runner, const char* key);

/// Inputs go by their names, or if none has a name, by their order. They are read where they lie.
/// A `timeout_ns` of 0 sets no deadline.
kiln_status kiln_runner_run(const kiln_runner* runner, const kiln_tensor* inputs,
                            size_t input_count, int64_t timeout_ns, kiln_result** result);

/// The same, into the caller's memory. `outputs` go by their names, or if none has a name, by their
/// order, and those that are left out are dropped. Each must have exactly its output's type and
/// shape, hold no strings, and overlap no other. One may be the very tensor of an input, but may
/// not overlap one otherwise. After a failure, all but inputs have undefined contents.
kiln_status kiln_runner_run_into(const kiln_runner* runner, const kiln_tensor* inputs,
                                 size_t input_count, const kiln_tensor* outputs,
                                 size_t output_count, int64_t timeout_ns);

/// The outputs in the model's order, which last as long as the result.
const kiln_tensor* kiln_result_outputs(const kiln_result* result, size_t* count);
void kiln_result_free(kiln_result* result);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*,readability-identifier-naming)

#endif
