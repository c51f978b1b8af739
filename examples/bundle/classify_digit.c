// Classifies a drawn 7 with a bundle of the digits model, which it links in with its weights:
//
//   kiln bundle examples/digits/digits.onnx -o bundle --dim batch=1 --weights-text
//   cc -c -I bundle examples/bundle/classify_digit.c
//   c++ classify_digit.o bundle/digits.o -static -o classify_digit

#include <stdio.h>
#include <string.h>

#include "digits.h"

GLOW_MEM_ALIGN(DIGITS_MEM_ALIGN)
static uint8_t weights[DIGITS_CONSTANT_MEM_SIZE] = {
#include "digits.weights.txt"
};

GLOW_MEM_ALIGN(DIGITS_MEM_ALIGN)
static uint8_t tensors[DIGITS_MUTABLE_MEM_SIZE];

GLOW_MEM_ALIGN(DIGITS_MEM_ALIGN)
static uint8_t activations[DIGITS_ACTIVATIONS_MEM_SIZE];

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

int main(void) {
  memcpy(GLOW_GET_ADDR(tensors, DIGITS_image), seven, sizeof seven);
  if (digits(weights, tensors, activations) != GLOW_SUCCESS) {
    fprintf(stderr, "%s\n", digits_error());
    return 1;
  }

  float scores[10];
  memcpy(scores, GLOW_GET_ADDR(tensors, DIGITS_probabilities), sizeof scores);
  int best = 0;
  for (int digit = 1; digit < 10; ++digit) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("%d\n", best);
  return 0;
}
