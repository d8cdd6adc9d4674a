// `kbest topk`.
#pragma once

#include <kbest/topk_algorithm.h>

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <optional>

namespace kbest::command {

struct TopKRequest {
    std::filesystem::path input;  // "-" is standard input
    std::int64_t k = 0;
    int dim = -1;
    bool smallest = false;
    std::optional<int> devID;
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;
    std::optional<std::filesystem::path> values;
    std::optional<std::filesystem::path> indices;
    bool explain = false;
};

void RunTopK(const TopKRequest& request, std::istream& in, std::ostream& out);

}  // namespace kbest::command
