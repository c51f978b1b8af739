// Runs the bundle `net` as a program for Glow's dynamic API would:
//
//   driver WEIGHTS THREADS RUNS < inputs > outputs
//
// Standard input has the whole mutable region, and standard output gets it back. The runs take
// turns between two sets of regions. Standard error gets how often the later runs allocated, how
// many threads were started, and the best run's seconds. Link it statically, with
// --wrap=malloc,--wrap=aligned_alloc,--wrap=pthread_create.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "net.h"

static _Atomic long allocations;
static int threads_started;

void* __real_malloc(size_t size);
void* __real_aligned_alloc(size_t alignment, size_t size);
int __real_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);

void* __wrap_malloc(size_t size) {
  ++allocations;
  return __real_malloc(size);
}

void* __wrap_aligned_alloc(size_t alignment, size_t size) {
  ++allocations;
  return __real_aligned_alloc(alignment, size);
}

int __wrap_pthread_create(pthread_t* id, const pthread_attr_t* how, void* (*run)(void*), void* x) {
  ++threads_started;
  return __real_pthread_create(id, how, run, x);
}

static uint8_t* region(uint64_t size, FILE* contents) {
  uint8_t* memory = aligned_alloc(net_config.alignment, size);
  memset(memory, 0xFF, size);
  if (contents && fread(memory, 1, size, contents) != size) exit(3);
  return memory;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const uint64_t size = net_config.mutableWeightVarsMemSize;
  uint8_t* weights = region(net_config.constantWeightVarsMemSize, fopen(argv[1], "rb"));
  uint8_t* tensors[2] = {region(size, stdin), region(size, NULL)};
  uint8_t* scratch[2] = {region(net_config.activationsMemSize, NULL),
                         region(net_config.activationsMemSize, NULL)};
  memcpy(tensors[1], tensors[0], size);

  int status = net_set_threads(atoi(argv[2]));
  const int runs = atoi(argv[3]);
  double best = 1e9;
  for (int run = 0; run < runs && status == GLOW_SUCCESS; ++run) {
    const double start = now();
    status = net(weights, tensors[run % 2], scratch[run % 2]);
    if (now() - start < best) best = now() - start;
    if (run == 0) allocations = 0;
  }
  if (status != GLOW_SUCCESS) {
    fputs(net_error(), stderr);
    return 1;
  }
  fprintf(stderr, "%ld %d %g", allocations, threads_started, best);
  return fwrite(tensors[(runs - 1) % 2], 1, size, stdout) != size;
}
