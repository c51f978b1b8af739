/* A plugin in plain C that uses every part of the interface, and misuses it on request. The macros
 * below make faulty builds of it. */

#include <kiln/plugin.h>
#include <string.h>

#ifndef INTERFACE
#define INTERFACE KILN_PLUGIN_VERSION
#endif
#ifndef DOMAIN_NAME
#define DOMAIN_NAME "test"
#endif
#ifndef SCALE_NAME
#define SCALE_NAME "Scale"
#endif
#ifndef SCALE_KERNEL
#define SCALE_KERNEL scale
#endif
#ifndef FLOATS
#define FLOATS KILN_PLUGIN_TYPE(KILN_PLUGIN_FLOAT32)
#endif

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ARGUMENTS const kiln_plugin_host *host, kiln_plugin_node *node, void *user_data

static float* floats(const kiln_plugin_host* host, kiln_plugin_node* node, int role, int index) {
  const kiln_plugin_tensor* tensor = host->tensor(node, role, index);
  return tensor ? tensor->data : NULL;
}

static int is_asked(const kiln_plugin_host* host, kiln_plugin_node* node, const char* fault) {
  return strcmp(*(const char* const*)host->attribute(node, "fault")->values, fault) == 0;
}

/* Scale: y = x * factor * version + bias, where bias is optional, and square = x * x. */

static int scale_shapes(ARGUMENTS) {
  const kiln_plugin_size length = host->input_size(node, 0, is_asked(host, node, "axis") ? 5 : -1);
  if (host->input_dtype(node, 1)) {
    host->require(node, KILN_PLUGIN_EQUAL, length, host->input_size(node, 1, 0), "the lengths");
  }
  if (is_asked(host, node, "early tensor")) host->tensor(node, KILN_PLUGIN_INPUT, 0);
  const int dtype = is_asked(host, node, "type") ? KILN_PLUGIN_INT8 : host->input_dtype(node, 0);
  host->set_output(node, 0, dtype, 1, &length);
  if (!is_asked(host, node, "unset")) host->set_output(node, 1, dtype, 1, &length);
  return 0;
}

typedef struct {
  const kiln_plugin_host* host;
  kiln_plugin_node* node;
  float factor;
  float* by_worker;
} Job;

static void scale_element(void* context, int64_t i, int32_t worker) {
  const Job* job = context;
  const float x = floats(job->host, job->node, KILN_PLUGIN_INPUT, 0)[i];
  const float* bias = floats(job->host, job->node, KILN_PLUGIN_INPUT, 1);
  if (x > 1000) job->host->fail(job->node, "x is too large");
  if (is_asked(job->host, job->node, "nested")) job->host->scratch(job->node, 1);
  job->by_worker[worker] = x * job->factor;
  floats(job->host, job->node, KILN_PLUGIN_OUTPUT, 0)[i] =
      job->by_worker[worker] + (bias ? bias[i] : 0);
  floats(job->host, job->node, KILN_PLUGIN_OUTPUT, 1)[i] = x * x;
}

static float factor_of(ARGUMENTS) {
  return *(const float*)host->attribute(node, "factor")->values * *(float*)user_data;
}

static int scale(ARGUMENTS) {
  if (is_asked(host, node, "status")) return 7;
  if (is_asked(host, node, "attribute")) host->attribute(node, "undeclared");
  Job job = {host, node, factor_of(host, node, user_data),
             host->scratch(node, host->workers(node) * sizeof(float))};
  host->parallel_for(node, host->tensor(node, KILN_PLUGIN_INPUT, 0)->size, scale_element, &job);
  return 0;
}

static int scale_gradient(ARGUMENTS) {
  if (floats(host, node, KILN_PLUGIN_INPUT, 0) || floats(host, node, KILN_PLUGIN_OUTPUT, 0) ||
      floats(host, node, KILN_PLUGIN_OUTPUT_GRADIENT, 1)) {
    return host->fail(node, "it was given what it did not ask for");
  }
  const kiln_plugin_tensor* g = host->tensor(node, KILN_PLUGIN_OUTPUT_GRADIENT, 0);
  float* dx = floats(host, node, KILN_PLUGIN_INPUT_GRADIENT, 0);
  for (int64_t i = 0; i < g->size; ++i)
    dx[i] = ((float*)g->data)[i] * factor_of(host, node, user_data);
  return 0;
}

/* Digest: min(max((3 n - 2) / 2 + 1, 1), 6) copies of a number that every attribute adds to. */

static int digest_shapes(ARGUMENTS) {
  const int64_t steps[][2] = {{KILN_PLUGIN_MULTIPLY, 3}, {KILN_PLUGIN_SUBTRACT, 2},
                              {KILN_PLUGIN_DIVIDE, 2},   {KILN_PLUGIN_ADD, 1},
                              {KILN_PLUGIN_MAX, 1},      {KILN_PLUGIN_MIN, 6}};
  kiln_plugin_size size = host->input_size(node, 0, host->input_rank(node, 0) - 1);
  host->require(node, KILN_PLUGIN_AT_MOST, size, host->constant(node, 9),
                "the length and its limit");
  for (size_t i = 0; i < COUNT(steps); ++i) {
    size = host->combine(node, (int32_t)steps[i][0], size, host->constant(node, steps[i][1]));
  }
  host->set_output(node, 0, KILN_PLUGIN_FLOAT32, 1, &size);
  return 0;
}

static int digest(ARGUMENTS) {
  const kiln_plugin_attribute* ints = host->attribute(node, "ints");
  const kiln_plugin_attribute* reals = host->attribute(node, "floats");
  const kiln_plugin_attribute* strings = host->attribute(node, "strings");
  float sum = (float)*(const int64_t*)host->attribute(node, "int")->values;
  for (size_t i = 0; i < ints->count; ++i) sum += (float)((const int64_t*)ints->values)[i];
  for (size_t i = 0; i < reals->count; ++i) sum += ((const float*)reals->values)[i];
  for (size_t i = 0; i < strings->count; ++i)
    sum += strlen(((const char* const*)strings->values)[i]);
  const kiln_plugin_tensor* y = host->tensor(node, KILN_PLUGIN_OUTPUT, 0);
  for (int64_t i = 0; i < y->size; ++i) ((float*)y->data)[i] = sum;
  return 0;
}

static const kiln_plugin_operand kScaleInputs[] = {{"x", FLOATS, KILN_PLUGIN_DIFFERENTIABLE},
                                                   {"bias", FLOATS, KILN_PLUGIN_OPTIONAL}};
static const kiln_plugin_operand kScaleOutputs[] = {{"y", FLOATS, KILN_PLUGIN_DIFFERENTIABLE},
                                                    {"square", FLOATS, 0}};
static const float kDefaultFactor = 3;
static const char* const kNoFault = "";
static const kiln_plugin_attribute kScaleAttributes[] = {
    {"factor", KILN_PLUGIN_ATTRIBUTE_FLOAT, 0, &kDefaultFactor, 1},
    {"fault", KILN_PLUGIN_ATTRIBUTE_STRING, 0, &kNoFault, 1}};
static float versions[] = {1, 3};

#define SCALE(index, version) \
  {DOMAIN_NAME,               \
   SCALE_NAME,                \
   version,                   \
   kScaleInputs,              \
   2,                         \
   kScaleOutputs,             \
   2,                         \
   kScaleAttributes,          \
   2,                         \
   &versions[index],          \
   scale_shapes,              \
   SCALE_KERNEL,              \
   scale_gradient,            \
   NULL}
static const kiln_plugin_operator kScale1 = SCALE(0, 1);
static const kiln_plugin_operator kScale3 = SCALE(1, 3);

static const int64_t kDefaultInts[] = {10, 20};
static const kiln_plugin_attribute kDigestAttributes[] = {
    {"int", KILN_PLUGIN_ATTRIBUTE_INT, 1, NULL, 0},
    {"ints", KILN_PLUGIN_ATTRIBUTE_INTS, 0, kDefaultInts, 2},
    {"floats", KILN_PLUGIN_ATTRIBUTE_FLOATS, 0, NULL, 0},
    {"strings", KILN_PLUGIN_ATTRIBUTE_STRINGS, 0, NULL, 0}};
static const kiln_plugin_operator kDigest = {.domain = "test",
                                             .name = "Digest",
                                             .version = 1,
                                             .inputs = kScaleInputs,
                                             .input_count = 1,
                                             .outputs = kScaleOutputs,
                                             .output_count = 1,
                                             .attributes = kDigestAttributes,
                                             .attribute_count = COUNT(kDigestAttributes),
                                             .shapes = digest_shapes,
                                             .run = digest};

const kiln_plugin* kiln_plugin_entry(void) {
  static const kiln_plugin_operator* const operators[] = {&kScale3, &kScale1, &kDigest};
  static const kiln_plugin plugin = {INTERFACE, "probe", operators, COUNT(operators)};
  return &plugin;
}
