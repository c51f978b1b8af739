#pragma once

/* The C interface of a plugin: a shared library that adds operators to Kiln. It exports
 * `kiln_plugin_entry`, and links nothing of Kiln. For C++, see <kiln/plugin_wrapper.h>.
 *
 * A later version of this interface only adds constants, and members at the end of
 * `kiln_plugin_host`, `kiln_plugin_tensor`, `kiln_plugin_operator` and `kiln_plugin`. So Kiln loads
 * plugins that were built for its own version or an earlier one. */

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_PLUGIN_VERSION 1

/* Element types are numbered as in ONNX. The other numeric types can be used by their numbers; one
 * that is narrower than a byte takes the low bits of a byte for each element. */
enum {
  KILN_PLUGIN_FLOAT32 = 1,
  KILN_PLUGIN_UINT8 = 2,
  KILN_PLUGIN_INT8 = 3,
  KILN_PLUGIN_UINT16 = 4,
  KILN_PLUGIN_INT16 = 5,
  KILN_PLUGIN_INT32 = 6,
  KILN_PLUGIN_INT64 = 7,
  KILN_PLUGIN_BOOL = 9,
  KILN_PLUGIN_FLOAT16 = 10,
  KILN_PLUGIN_FLOAT64 = 11,
  KILN_PLUGIN_UINT32 = 12,
  KILN_PLUGIN_UINT64 = 13,
  KILN_PLUGIN_BFLOAT16 = 16
};

/* A set of one element type. Join sets with `|`. */
#define KILN_PLUGIN_TYPE(dtype) (UINT64_C(1) << (dtype))

/* Flags of an operand. */
enum {
  /* A node may leave this input out. */
  KILN_PLUGIN_OPTIONAL = 1,
  /* It has the element type of input 0. */
  KILN_PLUGIN_SAME_TYPE = 2,
  /* The gradient kernel writes this input's gradient, or reads this output's. */
  KILN_PLUGIN_DIFFERENTIABLE = 4,
  /* The gradient kernel reads its value. Kiln keeps no others alive for it. */
  KILN_PLUGIN_SAVED = 8
};

/* An input or an output, which is always a tensor. */
typedef struct kiln_plugin_operand {
  const char* name;
  uint64_t types;
  uint32_t flags;
} kiln_plugin_operand;

/* Types of attributes, numbered as in ONNX. */
enum {
  KILN_PLUGIN_ATTRIBUTE_FLOAT = 1,
  KILN_PLUGIN_ATTRIBUTE_INT = 2,
  KILN_PLUGIN_ATTRIBUTE_STRING = 3,
  KILN_PLUGIN_ATTRIBUTE_FLOATS = 6,
  KILN_PLUGIN_ATTRIBUTE_INTS = 7,
  KILN_PLUGIN_ATTRIBUTE_STRINGS = 8
};

/* An attribute with its value. In an operator, that is the default. */
typedef struct kiln_plugin_attribute {
  const char* name;
  int32_t type;
  /* If not 0, there is no default. */
  int32_t required;
  /* `count` of float, int64_t or const char*. The types that are not lists have one. */
  const void* values;
  size_t count;
} kiln_plugin_attribute;

/* Dense and row-major. */
typedef struct kiln_plugin_tensor {
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  /* The product of `shape`, which may be 0. */
  int64_t size;
  void* data;
} kiln_plugin_tensor;

/* Which tensors of a node are meant. */
enum {
  KILN_PLUGIN_INPUT,
  KILN_PLUGIN_OUTPUT,
  KILN_PLUGIN_INPUT_GRADIENT,
  KILN_PLUGIN_OUTPUT_GRADIENT
};

/* Stands for a size that may be known only when the model runs. */
typedef int32_t kiln_plugin_size;

/* Functions of two sizes. Division rounds down. */
enum {
  KILN_PLUGIN_ADD,
  KILN_PLUGIN_SUBTRACT,
  KILN_PLUGIN_MULTIPLY,
  KILN_PLUGIN_DIVIDE,
  KILN_PLUGIN_MIN,
  KILN_PLUGIN_MAX
};

/* Relations between two sizes. */
enum { KILN_PLUGIN_EQUAL, KILN_PLUGIN_AT_MOST };

/* One call of an operator's function. It ends when that returns, with all that it gave out. */
typedef struct kiln_plugin_node kiln_plugin_node;

/* What Kiln does for a plugin. A function that is misused, or a requirement that is false, makes
 * the call fail. Until it returns, such a function gives 0 or NULL. */
typedef struct kiln_plugin_host {
  /* Makes the call fail with a copy of `message`, unless it already has. Returns 1. */
  int (*fail)(kiln_plugin_node* node, const char* message);
  /* One that the operator declares. */
  const kiln_plugin_attribute* (*attribute)(kiln_plugin_node* node, const char* name);

  /* For shape rules. */

  /* 0 for an input that was left out. */
  int32_t (*input_dtype)(kiln_plugin_node* node, int32_t input);
  int32_t (*input_rank)(kiln_plugin_node* node, int32_t input);
  /* A negative axis counts from the end. */
  kiln_plugin_size (*input_size)(kiln_plugin_node* node, int32_t input, int32_t axis);
  kiln_plugin_size (*constant)(kiln_plugin_node* node, int64_t value);
  kiln_plugin_size (*combine)(kiln_plugin_node* node, int32_t function, kiln_plugin_size a,
                              kiln_plugin_size b);
  /* Checked now if it can be, or else on each run. `what` names the two, as in "the widths". */
  void (*require)(kiln_plugin_node* node, int32_t relation, kiln_plugin_size a, kiln_plugin_size b,
                  const char* what);
  void (*set_output)(kiln_plugin_node* node, int32_t output, int32_t dtype, int32_t rank,
                     const kiln_plugin_size* shape);

  /* For kernels and costs. A cost sees inputs and outputs whose `data` is NULL. */

  /* NULL for an input that was left out. In a gradient kernel, also for an operand that is not
   * saved, and for an input's gradient that nothing needs. */
  const kiln_plugin_tensor* (*tensor)(kiln_plugin_node* node, int32_t role, int32_t index);

  /* For kernels. A task may call only `fail`, `attribute`, `tensor` and `workers`. */

  int32_t (*workers)(kiln_plugin_node* node);
  /* Calls `task` for each index below `count`, on the runner's threads. `worker` is below
   * `workers`, and no two tasks have the same one at once. After a failure, no more start. */
  void (*parallel_for)(kiln_plugin_node* node, int64_t count,
                       void (*task)(void* context, int64_t index, int32_t worker), void* context);
  /* Uninitialized, and aligned to 64 bytes. NULL if memory has run out, which fails the call. */
  void* (*scratch)(kiln_plugin_node* node, size_t bytes);
} kiln_plugin_host;

/* Returns 0 for success. Several threads may call it at once, and it must not throw. */
typedef int (*kiln_plugin_function)(const kiln_plugin_host* host, kiln_plugin_node* node,
                                    void* user_data);

/* Its outputs depend only on its inputs and attributes: Kiln may merge, move and remove nodes. */
typedef struct kiln_plugin_operator {
  const char* domain;
  const char* name;
  /* It serves the domain's opsets from this one on, up to the operator's next version. A change to
   * the operands or the shape rule needs a new version, since packages hold the old results. */
  int32_t version;

  const kiln_plugin_operand* inputs;
  size_t input_count;
  const kiln_plugin_operand* outputs;
  size_t output_count;
  const kiln_plugin_attribute* attributes;
  size_t attribute_count;

  void* user_data;
  /* Calls `set_output` for each output. */
  kiln_plugin_function shapes;
  /* Writes every element of the outputs, and no input. Not called if all outputs are empty. */
  kiln_plugin_function run;
  /* Optional. Writes every element of the inputs' gradients, and nothing else. */
  kiln_plugin_function gradient;
  /* Optional. The number of arithmetic operations in `run`, for dividing work among devices. */
  double (*cost)(const kiln_plugin_host* host, kiln_plugin_node* node, void* user_data);
} kiln_plugin_operator;

typedef struct kiln_plugin {
  /* KILN_PLUGIN_VERSION. */
  int32_t interface_version;
  /* Packages record it, to say what they need. */
  const char* name;
  const kiln_plugin_operator* const* operators;
  size_t operator_count;
} kiln_plugin;

/* A plugin defines this. The result, and all that it points to, must last and never change. */
__attribute__((visibility("default"))) const kiln_plugin* kiln_plugin_entry(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */
