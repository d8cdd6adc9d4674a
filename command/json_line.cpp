#include "json_line.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace kbest::command {

std::string JsonLine(const Line& line, const TextResult& result) {
    using Json = nlohmann::ordered_json;
    // A score for only a part of the line would pass a filter that it should fail.
    const bool isWhole =
        std::ranges::count(result.warnings, TextWarning::Kind::Untranslated, &TextWarning::kind) == 0;
    const auto scoreOrNull = [&](float score) { return isWhole ? Json(score) : Json(); };
    Json hypotheses = Json::array();
    for (const TextHypothesis& one : result.hypotheses)
        hypotheses.push_back(
            {{"text", one.text}, {"score", scoreOrNull(one.score)}, {"log_prob", scoreOrNull(one.logProb)}});
    Json warnings = Json::array();
    for (const TextWarning& one : result.warnings)
        warnings.push_back({{"kind", TextWarningName(one.kind)}, {"message", one.message}});
    const Json whole = {{"file", line.file},        {"line", line.number},
                        {"text", result.text},      {"score", scoreOrNull(result.hypotheses[0].score)},
                        {"hypotheses", hypotheses}, {"warnings", warnings}};
    // A file's name need not be UTF-8.
    return whole.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kbest::command
