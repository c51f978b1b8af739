#include "compiler/driver/host_compiler.h"

#include "compiler/backends/builtin.h"
#include "compiler/driver/pipeline.h"
#include "kiln/runner.h"

namespace kiln {

CompileGraph host_compiler(const CompileOptions& options) {
  return [plugins = options.plugins](std::unique_ptr<Graph> graph) -> Evaluate {
    frontend::ImportedModel model{std::move(graph)};
    for (size_t i = 0; i < model.graph->outputs().size(); ++i)
      model.output_names.push_back(std::to_string(i));
    const std::shared_ptr<Backend> backend = make_backend({}, compiler_registry());
    optimize(*model.graph, *backend);
    const auto runner = std::make_shared<Runner>(make_package(lower(model, *backend)),
                                                 RunnerOptions{.threads = 1, .plugins = plugins});
    return [runner](const std::vector<Tensor>& inputs) {
      std::vector<Tensor> outputs;
      for (const Datum& output :
           runner->run_in_order(std::vector<Datum>(inputs.begin(), inputs.end())))
        outputs.push_back(output.tensor());
      return outputs;
    };
  };
}

}  // namespace kiln
