#include "topk_request.h"

#include <kbest/device_label.h>
#include <kbest/kbest.h>

#include <ostream>
#include <vector>

#include "table.h"

namespace kbest::command {
namespace {

namespace fs = std::filesystem;

bool ReadsStandardInput(const TopKRequest& request) { return request.input == "-"; }

void CheckOutput(const char* option, const fs::path& output, const fs::path& input) {
    if (output.empty()) throw InvalidArgument(MakeMessage(option, " has an empty file name"));
    const auto refuse = [&](const std::string& cause) {
        return InvalidArgument(MakeMessage(option, ' ', output.string(), cause));
    };
    const fs::path folder = fs::absolute(output).parent_path();
    if (fs::is_directory(output)) throw refuse(" is a folder");
    if (!fs::is_directory(folder)) throw refuse(": there is no folder " + folder.string());
    if (std::error_code ignored; fs::equivalent(output, input, ignored)) throw refuse(" is the input");
}

// These mistakes would otherwise show only after all the work, or not at all.
void CheckOutputs(const TopKRequest& request) {
    const fs::path input = ReadsStandardInput(request) ? "/dev/stdin" : request.input;
    if (request.values) CheckOutput("--values", *request.values, input);
    if (request.indices) CheckOutput("--indices", *request.indices, input);
}

}  // namespace

void RunTopK(const TopKRequest& request, std::istream& in, std::ostream& out) {
    // Asking for the count starts CUDA, which --device cpu need not wait for.
    const int devID = request.devID ? *request.devID : (GDevs.GetGPUCount() > 0 ? 0 : -1);
    GDevs.CheckDevice(devID, "--device");
    CheckOutputs(request);

    const XTensor input =
        ReadsStandardInput(request) ? ReadNpy(in, devID, "standard input") : ReadNpy(request.input, devID);
    const TopKOptions options{.largest = !request.smallest, .algorithm = request.algorithm};
    auto [values, index] = TopK(input, request.dim, request.k, options);
    values.SetDevice(-1);
    index.SetDevice(-1);
    const int dim = NormalizeDim("TopK", request.dim, input.GetShape());

    if (request.explain) {
        out << DataTypeName(input.dataType) << ' ' << input.ShapeString() << " on " << DeviceLabel(devID)
            << ", the " << request.k << (request.smallest ? " smallest" : " largest") << " along dim " << dim
            << '\n'
            << PlanTopK(input, dim, request.k, options) << '\n';
    }
    std::vector<NpyOutput> files;
    if (request.values) files.push_back({*request.values, values});
    if (request.indices) files.push_back({*request.indices, index});
    if (files.empty()) return PrintTable(out, values, index, dim);
    WriteNpy(files);
}

}  // namespace kbest::command
