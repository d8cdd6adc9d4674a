#include "json_line.h"

#include <nlohmann/json.hpp>

namespace kbest::command {

std::string JsonLine(const Line& line, const TextResult& result) {
    using Json = nlohmann::ordered_json;
    Json hypotheses = Json::array();
    for (const TextHypothesis& one : result.hypotheses)
        hypotheses.push_back({{"text", one.text}, {"score", one.score}, {"log_prob", one.logProb}});
    Json warnings = Json::array();
    for (const TextWarning& one : result.warnings)
        warnings.push_back({{"kind", TextWarningName(one.kind)}, {"message", one.message}});
    const Json whole = {{"file", line.file},        {"line", line.number},
                        {"text", result.text},      {"score", result.hypotheses[0].score},
                        {"hypotheses", hypotheses}, {"warnings", warnings}};
    // A file's name need not be UTF-8.
    return whole.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kbest::command
