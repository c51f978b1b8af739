#include "commands.h"
#include "support/python.h"

namespace kiln::tool {

void add_serve_command(const Command& program) {
  const Command command = program.subcommand("serve", "Serve models over HTTP");
  const PythonCommand takes(command, "serve._command", "serve");
  takes.text("MODEL", "", "A package, an ONNX file or a model's folder").repeated();
  takes.text("--model-repository", "DIR", "Serve the models of a Triton repository too");
  takes.text("--host", "ADDRESS", "Where to listen (default: 127.0.0.1)");
  takes.integer("--port", "With 0, any free one (default: 8000)", 0, UINT16_MAX);
  const Option key =
      takes.text("--api-key", "KEY", "What clients must send (default: $KILN_API_KEY)");
  takes.flag("--no-api-key", "Answer anyone, on any address").excludes(key);
  takes.integer("--threads", "How many threads share one run (default: one on each core)");
  takes.text("--plugin", "LIB", "A library of custom operators").repeated();
  takes.integer("--max-body-bytes", "The largest request (default: 64 MiB)", 1, INT64_MAX);
  takes.integer("--max-elements", "The largest input tensor (default: 2^26)", 1, INT64_MAX);
  takes.integer("--max-texts", "The most texts in a request (default: 2048)", 1);
  takes.integer("--max-requests", "The most requests in progress (default: 512)", 1);
  command.examples({"serve model.kiln", "serve all-MiniLM-L6-v2 smollm2.kiln --port 8080"});
}

}  // namespace kiln::tool
