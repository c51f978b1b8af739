// Usage: c_api_test difference.kiln strings.kiln sequence.kiln VERSION, as test_c_api.py calls it.

#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                              \
  do {                                                                                \
    if (!(condition)) {                                                               \
      fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, kiln_last_error()); \
      exit(1);                                                                        \
    }                                                                                 \
  } while (0)

#define CHECK_REFUSED(call, words) CHECK((call) == KILN_ERROR && strstr(kiln_last_error(), words))

static const int64_t shape[] = {2, 3};
static const float left_data[] = {9, 8, 7, 6, 5, 4};
static const float right_data[] = {1, 2, 3, 4, 5, 6};
static const float difference[] = {8, 6, 4, 2, 0, -2};
static const kiln_tensor left = {"left", KILN_FLOAT32, 2, shape, left_data};
static const kiln_tensor right = {"right", KILN_FLOAT32, 2, shape, right_data};

static kiln_runner* load(const char* file, const kiln_options* options) {
  kiln_runner* runner = NULL;
  CHECK(kiln_runner_load(&file, 1, options, &runner) == KILN_OK);
  return runner;
}

/// Frees the runner before it reads the result, which must outlive it.
static void check_difference(kiln_runner* runner, const kiln_tensor* inputs, size_t count) {
  kiln_result* result = NULL;
  CHECK(kiln_runner_run(runner, inputs, count, INT64_MAX, &result) == KILN_OK);
  kiln_runner_free(runner);
  const kiln_tensor* outputs = kiln_result_outputs(result, &count);
  CHECK(count == 2 && strcmp(outputs[0].name, "minus") == 0 && outputs[0].dtype == KILN_FLOAT32);
  CHECK(outputs[1].rank == 2 && outputs[1].shape[0] == 2 && outputs[1].shape[1] == 6);
  CHECK(memcmp(outputs[0].data, difference, sizeof difference) == 0);
  kiln_result_free(result);
}

static void test_descriptions(const char* file) {
  kiln_runner* runner = load(file, NULL);
  size_t count = 0;
  const kiln_tensor* inputs = kiln_runner_inputs(runner, &count);
  CHECK(count == 2 && strcmp(inputs[1].name, "right") == 0 && inputs[1].dtype == KILN_FLOAT32);
  CHECK(inputs[1].rank == 2 && inputs[1].shape[0] == KILN_DYNAMIC && inputs[1].shape[1] == 3);
  const kiln_tensor* outputs = kiln_runner_outputs(runner, &count);
  CHECK(count == 2 && strcmp(outputs[1].name, "joined") == 0 && !outputs[1].data);
  CHECK(!kiln_runner_inputs(NULL, &count) && count == 0);
  kiln_runner_free(runner);
}

static void test_runs(const char* file) {
  kiln_tensor inputs[] = {right, left};
  check_difference(load(file, NULL), inputs, 2);
  inputs[0] = left, inputs[1] = right;
  inputs[0].name = inputs[1].name = NULL;
  check_difference(load(file, NULL), inputs, 2);
}

static void test_options(const char* file) {
  const kiln_tensor inputs[] = {left, right};
  kiln_options* options = NULL;
  kiln_runner* runner = NULL;
  CHECK(kiln_options_create(&options) == KILN_OK);
  CHECK(kiln_options_freeze(options, &right) == KILN_OK);
  CHECK(kiln_options_set_threads(options, 2) == KILN_OK);
  check_difference(load(file, options), inputs, 1);
  kiln_options_free(options);

  CHECK(kiln_options_create(&options) == KILN_OK);
  CHECK(kiln_options_set_batching(options, "rows", 1, 1000) == KILN_OK);
  CHECK(kiln_options_set_replicas(options, 2) == KILN_OK);
  check_difference(load(file, options), inputs, 2);
  CHECK(kiln_options_set_queue_size(options, 0) == KILN_OK);
  CHECK_REFUSED(kiln_runner_load(&file, 1, options, &runner), "queue_size");
  CHECK(kiln_options_set_queue_size(options, 1) == KILN_OK);
  CHECK(kiln_options_add_plugin(options, "absent.so") == KILN_OK);
  CHECK_REFUSED(kiln_runner_load(&file, 1, options, &runner), "absent.so");
  kiln_options_free(options);
}

static void test_strings(const char* file) {
  const kiln_string words[] = {{"kiln and more", 4}, {NULL, 0}};
  const kiln_tensor input = {NULL, KILN_STRING, 1, shape, words};
  kiln_runner* runner = load(file, NULL);
  kiln_result* result = NULL;
  CHECK(kiln_runner_run(runner, &input, 1, 0, &result) == KILN_OK);
  const kiln_string* copies = kiln_result_outputs(result, NULL)->data;
  CHECK(copies[0].size == 4 && memcmp(copies[0].data, "kiln", 4) == 0 && copies[1].size == 0);
  kiln_result_free(result);
  kiln_runner_free(runner);
}

static void check_refused_input(kiln_runner* runner, kiln_tensor second, const char* words) {
  const kiln_tensor inputs[] = {left, second};
  kiln_result* result = NULL;
  CHECK_REFUSED(kiln_runner_run(runner, inputs, 2, 0, &result), words);
  CHECK(!result);
}

static void test_errors(const char* file, const char* sequence_file) {
  const char* absent = "absent.kiln";
  kiln_runner* runner = NULL;
  CHECK_REFUSED(kiln_runner_load(&absent, 1, NULL, &runner), "absent.kiln");
  CHECK_REFUSED(kiln_runner_load(NULL, 1, NULL, &runner), "files is null");
  CHECK_REFUSED(kiln_runner_load(&sequence_file, 1, NULL, &runner), "not a plain tensor");
  CHECK_REFUSED(kiln_options_set_threads(NULL, 1), "options is null");
  CHECK(!runner);

  runner = load(file, NULL);
  const int64_t negative[] = {-2, 3};
  check_refused_input(runner, left, "'left' is given twice");
  check_refused_input(runner, (kiln_tensor){"rihgt", KILN_FLOAT32, 2, shape, right_data}, "rihgt");
  check_refused_input(runner, (kiln_tensor){NULL, KILN_FLOAT32, 2, shape, right_data}, "no name");
  check_refused_input(runner, (kiln_tensor){"right", KILN_INT32, 2, shape, right_data}, "int32");
  check_refused_input(runner, (kiln_tensor){"right", 99, 2, shape, right_data}, "99");
  check_refused_input(runner, (kiln_tensor){"right", KILN_FLOAT32, -1, shape, right_data}, "rank");
  check_refused_input(runner, (kiln_tensor){"right", KILN_FLOAT32, 2, negative, right_data}, "-2");
  check_refused_input(runner, (kiln_tensor){"right", KILN_FLOAT32, 2, shape, NULL}, "data is null");

  const kiln_tensor inputs[] = {left, right};
  kiln_result* result = NULL;
  CHECK_REFUSED(kiln_runner_run(runner, inputs, 1, 0, &result), "'right' is missing");
  CHECK(kiln_runner_run(runner, inputs, 2, 1, &result) == KILN_DEADLINE_EXCEEDED);
  check_difference(runner, inputs, 2);
}

static void test_bytes_and_metadata(const char* path) {
  static char contents[1 << 16];
  FILE* file = fopen(path, "rb");
  CHECK(file);
  const size_t size = fread(contents, 1, sizeof contents, file);
  fclose(file);
  kiln_runner* runner = NULL;
  CHECK_REFUSED(kiln_runner_load_bytes(contents, size - 1, NULL, &runner), "truncated");
  CHECK(kiln_runner_load_bytes(contents, size, NULL, &runner) == KILN_OK);
  memset(contents, 0, size);
  CHECK(strcmp(kiln_runner_metadata(runner, "author"), "the tests") == 0);
  CHECK(kiln_runner_metadata(runner, "absent") == NULL);
  const kiln_tensor inputs[] = {left, right};
  check_difference(runner, inputs, 2);
}

static void test_outputs_in_given_memory(const char* path) {
  float minus[6], joined[12];
  const int64_t wide[] = {2, 6};
  const kiln_tensor inputs[] = {left, right};
  kiln_tensor outputs[] = {{NULL, KILN_FLOAT32, 2, shape, minus},
                           {NULL, KILN_FLOAT32, 2, wide, joined}};
  kiln_runner* runner = load(path, NULL);
  CHECK(kiln_runner_run_into(runner, inputs, 2, outputs, 2, 0) == KILN_OK);
  CHECK(memcmp(minus, difference, sizeof minus) == 0 && joined[11] == 6);
  joined[11] = 0;
  outputs[1].name = "joined";
  CHECK(kiln_runner_run_into(runner, inputs, 2, outputs + 1, 1, 0) == KILN_OK && joined[11] == 6);
  CHECK_REFUSED(kiln_runner_run_into(runner, inputs, 2, outputs, 2, 0), "others none");
  outputs[1].name = "minus";
  CHECK_REFUSED(kiln_runner_run_into(runner, inputs, 2, outputs + 1, 1, 0), "has shape [2, 3]");
  outputs[1].name = "sum";
  CHECK_REFUSED(kiln_runner_run_into(runner, inputs, 2, outputs + 1, 1, 0), "'sum'");
  kiln_runner_free(runner);
}

int main(int argc, char** argv) {
  CHECK(argc == 5 && strcmp(kiln_version(), argv[4]) == 0);
  test_outputs_in_given_memory(argv[1]);
  test_descriptions(argv[1]);
  test_runs(argv[1]);
  test_options(argv[1]);
  test_bytes_and_metadata(argv[1]);
  test_strings(argv[2]);
  test_errors(argv[1], argv[3]);
  return 0;
}
