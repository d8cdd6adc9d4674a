// The JSON objects of a model folder, with checks of their fields' types.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "folder/file.h"

namespace kbest::translate {

// The parsed form takes many times the room of the text, so these bound the time and memory of a parse.
inline constexpr std::int64_t kMaxJsonBytes = std::int64_t{16} << 20;
inline constexpr std::int64_t kMaxJsonValues = std::int64_t{1} << 19;
inline constexpr int kMaxJsonDepth = 64;

struct JsonLimits {
    std::int64_t bytes = kMaxJsonBytes;
    std::int64_t values = kMaxJsonValues;
};

// Text from a file as a message may show it: in quotes, in printable ASCII, and cut if it is long.
std::string Quote(std::string_view text);

// The least and the most that a whole number may be.
struct Range {
    std::int64_t least;
    std::int64_t most;
};

// A field that is null counts as absent. One of the wrong type throws an IOError that names it and the file.
class JsonObject {
public:
    JsonObject(std::string_view text, std::string file, JsonLimits limits = {});
    static JsonObject Read(const std::filesystem::path& path, JsonLimits limits = {});

    const std::string& FileName() const { return file_; }
    std::vector<std::string> Names() const;
    // The fields that none of the getters below has been asked for.
    std::vector<std::string> UnreadNames() const;

    // Gives each absent field the value that it has in `defaults`.
    void AddDefaults(const JsonObject& defaults);

    bool Has(const std::string& name) const;
    // Whether the field is there, and equals the value that `json` spells.
    bool Equals(const std::string& name, std::string_view json) const;
    std::optional<bool> Flag(const std::string& name) const;
    std::optional<std::int64_t> Integer(const std::string& name, Range range) const;
    std::optional<float> Number(const std::string& name) const;  // finite
    std::optional<std::string> Text(const std::string& name) const;
    std::vector<std::string> Texts(const std::string& name) const;  // none for an absent field
    // A list, or one number in its place. An absent field gives an empty list.
    std::vector<std::int64_t> Integers(const std::string& name, Range range) const;
    // A list of lists, none of which is empty.
    std::vector<std::vector<std::int64_t>> IntegerLists(const std::string& name, Range range) const;
    // A list of pairs of a string and a finite number. This field and the next must be there.
    std::vector<std::pair<std::string, float>> ScoredTexts(const std::string& name) const;
    JsonObject Object(const std::string& name) const;
    std::vector<JsonObject> Objects(const std::string& name) const;  // none for an absent field
    // All the fields of an object that has only whole numbers.
    std::vector<std::pair<std::string, std::int64_t>> IntegerFields(Range range) const;

    // `"d_model" is 512`, for a message.
    std::string Describe(const std::string& name) const;

    // Throws IOError: the field breaks a rule of the format, and must be what `parts` say.
    template <class... Parts>
    [[noreturn]] void Fail(const std::string& name, const Parts&... parts) const {
        FailToRead(file_, Describe(name), " but must be ", parts...);
    }
    // Throws InvalidArgument: the field asks for something that kbest lacks.
    [[noreturn]] void Refuse(const std::string& name, std::string_view reason) const;

private:
    JsonObject() = default;
    JsonObject Inner(nlohmann::json& object, const std::string& name) const;
    const nlohmann::json* Find(const std::string& name) const;
    std::int64_t ItemOf(const std::string& name, const nlohmann::json& item, Range range) const;

    std::shared_ptr<nlohmann::json> fields_;
    std::string file_;
    std::string place_;  // in an inner object, the name of the field that holds it
    mutable std::set<std::string> read_;
};

}  // namespace kbest::translate
