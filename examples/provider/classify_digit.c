// Classifies a drawn 7 with ONNX Runtime's C API, and Kiln as its execution provider:
//
//   cc -I ONNXRUNTIME/include examples/provider/classify_digit.c -L ONNXRUNTIME/lib -lonnxruntime
//   ./a.out /path/to/libonnxruntime_providers_kiln.so examples/digits/digits.onnx

#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
static float seven[64] = {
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

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

// This is all that a program adds in order to use Kiln.
static void add_kiln(OrtEnv* env, OrtSessionOptions* options, const char* library) {
  check(ort->RegisterExecutionProviderLibrary(env, "kiln", library));
  const OrtEpDevice* const* devices = NULL;
  size_t count = 0;
  check(ort->GetEpDevices(env, &devices, &count));
  const char* keys[] = {"threads"};
  const char* values[] = {"2"};
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), "KilnExecutionProvider") != 0) continue;
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, devices + i, 1, keys, values,
                                                        1));
  }
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: classify_digit libonnxruntime_providers_kiln.so digits.onnx\n");
    return 2;
  }
  ort = OrtGetApiBase()->GetApi(23);
  OrtEnv* env = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->DisableTelemetryEvents(env));
  check(ort->CreateSessionOptions(&options));
  add_kiln(env, options, argv[1]);
  // Optional: it makes an error of any node that Kiln does not take.
  check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  check(ort->CreateSession(env, argv[2], options, &session));

  const int64_t shape[] = {1, 1, 8, 8};
  const char* input_name = "image";
  const char* output_name = "probabilities";
  OrtMemoryInfo* memory = NULL;
  OrtValue* image = NULL;
  OrtValue* probabilities = NULL;
  check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(ort->CreateTensorWithDataAsOrtValue(memory, seven, sizeof seven, shape, 4,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &image));
  const OrtValue* inputs[] = {image};
  check(ort->Run(session, NULL, &input_name, inputs, 1, &output_name, 1, &probabilities));

  float* scores = NULL;
  check(ort->GetTensorMutableData(probabilities, (void**)&scores));
  int best = 0;
  for (int digit = 1; digit < 10; ++digit) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("%d\n", best);

  ort->ReleaseValue(probabilities);
  ort->ReleaseValue(image);
  ort->ReleaseMemoryInfo(memory);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
