// Devices as users write them: "cpu", "cuda" for the first GPU, or "cuda:1".
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace kbest {

inline std::string DeviceLabel(int devID) { return devID < 0 ? "cpu" : "cuda:" + std::to_string(devID); }

// The devID, or nothing for any other text. It does not ask whether the machine has that GPU.
inline std::optional<int> ParseDeviceLabel(std::string_view label) {
    constexpr std::string_view kPrefix = "cuda:";
    if (label == "cpu") return -1;
    if (label == "cuda") return 0;
    if (!label.starts_with(kPrefix)) return std::nullopt;
    int devID = -1;
    const char* end = label.data() + label.size();
    const auto [stop, error] = std::from_chars(label.data() + kPrefix.size(), end, devID);
    if (error != std::errc{} || stop != end || devID < 0) return std::nullopt;
    return devID;
}

}  // namespace kbest
