// Runs the compiled digits example through the C API.

#include <kiln/kiln.h>
#include <stdio.h>

// clang-format off
static const float seven[64] = {
    0, 0, 1, 1, 1, 1, 1, 0,
    0, 0, 0, 0, 0, 1, 1, 0,
    0, 0, 0, 0, 0, 1, 0, 0,
    0, 0, 1, 1, 1, 1, 1, 0,
    0, 0, 0, 0, 1, 0, 0, 0,
    0, 0, 0, 1, 1, 0, 0, 0,
    0, 0, 0, 1, 0, 0, 0, 0,
    0, 0, 1, 1, 0, 0, 0, 0,
};
// clang-format on

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: classify_digit_c digits.kiln\n");
    return 2;
  }
  const char* file = argv[1];
  const int64_t shape[] = {1, 1, 8, 8};
  const kiln_tensor image = {"image", KILN_FLOAT32, 4, shape, seven};

  kiln_runner* runner = NULL;
  kiln_result* result = NULL;
  if (kiln_runner_load(&file, 1, NULL, &runner) != KILN_OK ||
      kiln_runner_run(runner, &image, 1, 0, &result) != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_last_error());
    kiln_runner_free(runner);
    return 1;
  }

  const kiln_tensor* probabilities = kiln_result_outputs(result, NULL);
  const float* scores = probabilities->data;
  int best = 0;
  for (int digit = 1; digit < probabilities->shape[1]; ++digit) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("%d\n", best);

  kiln_result_free(result);
  kiln_runner_free(runner);
  return 0;
}
