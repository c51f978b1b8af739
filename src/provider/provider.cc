// Kiln as a plugin execution provider for ONNX Runtime: the library's two exported functions.

#include <span>

#include "compiler/frontend/onnx/fingerprint.h"
#include "kiln/profile.h"
#include "provider/claims.h"
#include "provider/fused_node.h"
#include "provider/settings.h"

namespace kiln::provider {
namespace {

constexpr const char* kName = "KilnExecutionProvider";
/// ONNX Runtime puts a provider's options among the session's, under its name in lower case.
constexpr std::string_view kOptionPrefix = "ep.kilnexecutionprovider.";

std::map<std::string, std::string> own_options(const OrtSessionOptions* session) {
  const auto entries = owned(get<OrtKeyValuePairs*>(ort().GetSessionOptionsConfigEntries, session),
                             ort().ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  ort().GetKeyValuePairs(entries.get(), &keys, &values, &count);
  std::map<std::string, std::string> options;
  for (size_t i = 0; i < count; ++i) {
    const std::string key = keys[i];
    if (key.starts_with(kOptionPrefix)) options[key.substr(kOptionPrefix.size())] = values[i];
  }
  return options;
}

/// ONNX Runtime has rewritten the graph, so only the model's file can tell.
void check_profile(const Profile& profile, const OrtGraph* graph) {
  const std::string path = get<const char*>(ort().Graph_GetModelPath, graph);
  if (path.empty()) fail("a profile needs a session that is made from the model's file");
  auto files = frontend::onnx::ModelFiles::open(path);
  if (profile.model !=
      frontend::onnx::fingerprint({files.model->bytes(), files.model}, &files.external)) {
    fail("the profile is for another model than '{}'; make a new one with `kiln profile`", path);
  }
}

/// One for each session.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger)
      : OrtEp{}, settings_(read_settings(own_options(session))), logger_(logger) {
    ort_version_supported = kApiVersion;
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      static_cast<Provider*>(self)->claim(graph, info);
      return static_cast<OrtStatus*>(nullptr);
    };
    Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** nodes, size_t count,
                 OrtNodeComputeInfo** infos, OrtNode**) noexcept {
      return status_of([&] { static_cast<Provider*>(self)->load({nodes, count}, infos); });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, size_t count) noexcept {
      for (OrtNodeComputeInfo* info : std::span(infos, count)) delete static_cast<FusedNode*>(info);
    };
  }

 private:
  /// Only compiling can tell what Kiln takes, so the packages are made here.
  void compile_parts(const OrtGraph* graph, OrtEpGraphSupportInfo* info) {
    if (const auto& profile = settings_.compile.quantize.profile) check_profile(*profile, graph);
    const HostGraph host_graph(graph);
    for (const Claim& claim : claim_parts(host_graph, settings_.compile, logger_)) {
      std::vector<const OrtNode*> nodes;
      for (const HostNode* node : claim.part) nodes.push_back(node->node);
      add_claim(info, nodes);
      for (const Anchor& output : claim.package.outputs()) {
        packages_.insert_or_assign(output.name, claim.package);
      }
    }
  }

  /// ONNX Runtime only logs an error from here, and then runs the model itself. So Kiln claims a
  /// node, in order to fail in `load`.
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
    try {
      packages_.clear();
      compile_parts(graph, info);
    } catch (const std::exception&) {
      error_ = std::current_exception();
      ort().ReleaseStatus(status_of([&] {
        add_claim(info, {get_all(ort().Graph_GetNumNodes, ort().Graph_GetNodes, graph).at(0)});
      }));
    }
  }

  static void add_claim(OrtEpGraphSupportInfo* info, const std::vector<const OrtNode*>& nodes) {
    const OrtNodeFusionOptions fusion{kApiVersion, /*drop_constant_initializers=*/true};
    check(ort().GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(info, nodes.data(), nodes.size(),
                                                              &fusion));
  }

  void load(std::span<const OrtNode*> nodes, OrtNodeComputeInfo** infos) {
    if (error_) std::rethrow_exception(error_);
    std::vector<std::unique_ptr<FusedNode>> loaded;
    for (const OrtNode* node : nodes) {
      const auto outputs = get_all(ort().Node_GetNumOutputs, ort().Node_GetOutputs, node);
      const Package& package = packages_.at(name_of(outputs.at(0)));
      loaded.push_back(std::make_unique<FusedNode>(node, package, settings_.runner));
    }
    for (auto& each : loaded) *infos++ = each.release();
  }

  Settings settings_;
  const OrtLogger* logger_;
  /// Of the latest graph, by each of their outputs.
  std::map<std::string, Package> packages_;
  std::exception_ptr error_;
};

OrtStatus* offer_processor(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                           size_t count, OrtEpDevice** offers, size_t most, size_t* made) noexcept {
  *made = 0;
  for (const OrtHardwareDevice* device : std::span(devices, count)) {
    if (most == 0 || ort().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    OrtStatus* status = ort().GetEpApi()->CreateEpDevice(factory, device, nullptr, nullptr, offers);
    *made = status ? 0 : 1;
    return status;
  }
  return nullptr;
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kApiVersion;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Kiln"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return KILN_VERSION; };
  factory.GetSupportedDevices = offer_processor;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* session,
                        const OrtLogger* logger, OrtEp** provider) noexcept {
    return status_of([&] { *provider = std::make_unique<Provider>(session, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* ep) noexcept { delete static_cast<Provider*>(ep); };
  // Kiln works in ONNX Runtime's own memory.
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    *transfer = nullptr;
    return static_cast<OrtStatus*>(nullptr);
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace kiln::provider

// NOLINTBEGIN(readability-identifier-naming)
extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        size_t most, size_t* made) {
  using namespace kiln::provider;
  const bool is_recent = connect(*base);
  return status_of([&] {
    if (!is_recent) kiln::fail("Kiln needs ONNX Runtime 1.{} or later", kApiVersion);
    static OrtEpFactory factory = make_factory();
    *made = std::min<size_t>(most, 1);
    std::fill_n(factories, *made, &factory);
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) { return nullptr; }
// NOLINTEND(readability-identifier-naming)
