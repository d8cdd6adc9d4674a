#include "folder/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

namespace kbest::translate {
namespace {

using Json = nlohmann::json;

std::string Printable(std::string_view text) {
    constexpr std::size_t kLongest = 200;
    std::string shown(text.substr(0, kLongest));
    std::ranges::replace_if(
        shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    return text.size() > kLongest ? shown + "..." : shown;
}

std::string Show(const Json& value) { return Printable(value.dump(-1, ' ', true)); }

// The length of the string that `text` starts with, both quotes included.
std::size_t StringLength(std::string_view text) {
    std::size_t length = 1;
    while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
}

// Python writes these words for floats that are not finite, although JSON has no such numbers.
std::string_view NonFiniteWord(std::string_view text) {
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (text.front() == word.front() && text.starts_with(word)) return word;
    }
    return {};
}

// Checks the limits, and puts those words in quotes, so that they matter only in a field that is read.
std::string Prepare(std::string_view text, const std::string& file, std::int64_t mostValues) {
    std::string prepared;
    prepared.reserve(text.size());
    std::int64_t depth = 0;
    std::int64_t values = 0;
    while (!text.empty()) {
        const char first = text.front();
        const bool opens = first == '[' || first == '{';
        if (opens && ++depth > kMaxJsonDepth)
            FailToRead(file, "its JSON is nested more than ", kMaxJsonDepth, " deep");
        if (first == ']' || first == '}') --depth;
        if ((opens || first == ',') && ++values > mostValues)
            FailToRead(file, "its JSON has more than ", mostValues, " values");
        // The parser would take a zero byte for the end of the text.
        if (first == '\0') FailToRead(file, "it has a zero byte, so it is not JSON in UTF-8");

        if (const std::string_view word = NonFiniteWord(text); !word.empty()) {
            prepared += MakeMessage('"', word, '"');
            text.remove_prefix(word.size());
        } else {
            const std::size_t length = first == '"' ? StringLength(text) : 1;
            prepared += text.substr(0, length);
            text.remove_prefix(length);
        }
    }
    return prepared;
}

std::optional<std::int64_t> WholeNumber(const Json& value, Range range) {
    if (!value.is_number()) return std::nullopt;
    // A double holds every whole number up to here, which is far beyond any size, offset or token.
    constexpr double kLargest = 0x1p53 - 1;
    const auto number = value.get<double>();
    if (std::abs(number) > kLargest || number != std::floor(number)) return std::nullopt;
    const auto whole = static_cast<std::int64_t>(number);
    if (whole < range.least || whole > range.most) return std::nullopt;
    return whole;
}

bool IsFloat(const Json& value) {
    return value.is_number() && std::abs(value.get<double>()) <= std::numeric_limits<float>::max();
}

std::string RangeText(Range range) {
    return MakeMessage("a whole number in [", range.least, ", ", range.most, "]");
}

}  // namespace

std::string Quote(std::string_view text) { return '"' + Printable(text) + '"'; }

JsonObject::JsonObject(std::string_view text, std::string file, JsonLimits limits) : file_(std::move(file)) {
    try {
        fields_ = std::make_shared<Json>(Json::parse(Prepare(text, file_, limits.values)));
    } catch (const Json::exception& error) {
        // The library's message starts with its own code, in brackets.
        const std::string_view cause = error.what();
        FailToRead(file_, "its JSON is not valid: ", Printable(cause.substr(cause.find(' ') + 1)));
    }
    if (!fields_->is_object()) FailToRead(file_, "its JSON is ", Show(*fields_), " but must be an object");
}

JsonObject JsonObject::Read(const std::filesystem::path& path, JsonLimits limits) {
    const File file(path);
    return {file.ReadAll(limits.bytes), file.Name(), limits};
}

std::vector<std::string> JsonObject::Names() const {
    std::vector<std::string> names;
    for (const auto& [name, value] : fields_->get_ref<const Json::object_t&>()) {
        if (!value.is_null()) names.push_back(name);
    }
    return names;
}

std::vector<std::string> JsonObject::UnreadNames() const {
    std::vector<std::string> names = Names();
    std::erase_if(names, [&](const std::string& name) { return read_.contains(name); });
    return names;
}

void JsonObject::AddDefaults(const JsonObject& defaults) {
    for (const std::string& name : defaults.Names()) {
        Json& field = (*fields_)[name];
        if (field.is_null()) field = defaults.fields_->at(name);
    }
}

const Json* JsonObject::Find(const std::string& name) const {
    read_.insert(name);
    const auto found = fields_->find(name);
    return found == fields_->end() || found->is_null() ? nullptr : &*found;
}

bool JsonObject::Has(const std::string& name) const { return Find(name) != nullptr; }

bool JsonObject::Equals(const std::string& name, std::string_view json) const {
    const Json* value = Find(name);
    return value != nullptr && *value == Json::parse(std::string(json));
}

std::optional<bool> JsonObject::Flag(const std::string& name) const {
    const Json* value = Find(name);
    if (value == nullptr) return std::nullopt;
    if (!value->is_boolean()) Fail(name, "true or false");
    return value->get<bool>();
}

std::optional<std::int64_t> JsonObject::Integer(const std::string& name, Range range) const {
    const Json* value = Find(name);
    if (value == nullptr) return std::nullopt;
    const std::optional<std::int64_t> whole = WholeNumber(*value, range);
    if (!whole) Fail(name, RangeText(range));
    return whole;
}

std::optional<float> JsonObject::Number(const std::string& name) const {
    const Json* value = Find(name);
    if (value == nullptr) return std::nullopt;
    if (!IsFloat(*value)) Fail(name, "a finite number");
    return value->get<float>();
}

std::optional<std::string> JsonObject::Text(const std::string& name) const {
    const Json* value = Find(name);
    if (value == nullptr) return std::nullopt;
    if (!value->is_string()) Fail(name, "a string");
    return value->get<std::string>();
}

std::vector<std::string> JsonObject::Texts(const std::string& name) const {
    const Json* value = Find(name);
    if (value == nullptr) return {};
    if (!value->is_array() || !std::all_of(value->begin(), value->end(), std::mem_fn(&Json::is_string)))
        Fail(name, "a list of strings");
    return value->get<std::vector<std::string>>();
}

std::int64_t JsonObject::ItemOf(const std::string& name, const Json& item, Range range) const {
    if (const std::optional<std::int64_t> whole = WholeNumber(item, range)) return *whole;
    FailToRead(file_, Describe(name), " but ", Show(item), " is not ", RangeText(range));
}

std::vector<std::int64_t> JsonObject::Integers(const std::string& name, Range range) const {
    const Json* value = Find(name);
    if (value == nullptr) return {};
    if (!value->is_array()) return {*Integer(name, range)};
    std::vector<std::int64_t> items;
    for (const Json& item : *value) items.push_back(ItemOf(name, item, range));
    return items;
}

std::vector<std::vector<std::int64_t>> JsonObject::IntegerLists(const std::string& name, Range range) const {
    const Json* value = Find(name);
    if (value == nullptr) return {};
    if (!value->is_array()) Fail(name, "a list of lists");
    std::vector<std::vector<std::int64_t>> lists;
    for (const Json& list : *value) {
        if (!list.is_array() || list.empty()) Fail(name, "a list of lists that are not empty");
        std::vector<std::int64_t>& items = lists.emplace_back();
        for (const Json& item : list) items.push_back(ItemOf(name, item, range));
    }
    return lists;
}

std::vector<std::pair<std::string, float>> JsonObject::ScoredTexts(const std::string& name) const {
    const Json* value = Find(name);
    if (value == nullptr || !value->is_array()) Fail(name, "a list");
    std::vector<std::pair<std::string, float>> pairs;
    for (const Json& pair : *value) {
        if (!pair.is_array() || pair.size() != 2 || !pair[0].is_string() || !IsFloat(pair[1]))
            FailToRead(file_, Quote(name), " holds ", Show(pair),
                       " but must hold pairs of a string and a number");
        pairs.emplace_back(pair[0].get<std::string>(), pair[1].get<float>());
    }
    return pairs;
}

JsonObject JsonObject::Inner(Json& object, const std::string& name) const {
    JsonObject inner;
    inner.fields_ = {fields_, &object};
    inner.file_ = file_;
    inner.place_ = name;
    return inner;
}

JsonObject JsonObject::Object(const std::string& name) const {
    if (!Has(name) || !Find(name)->is_object()) Fail(name, "an object");
    return Inner(fields_->at(name), name);
}

std::vector<JsonObject> JsonObject::Objects(const std::string& name) const {
    if (!Has(name)) return {};
    Json& list = fields_->at(name);
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_object)))
        Fail(name, "a list of objects");
    std::vector<JsonObject> objects;
    for (Json& object : list) objects.push_back(Inner(object, name));
    return objects;
}

std::vector<std::pair<std::string, std::int64_t>> JsonObject::IntegerFields(Range range) const {
    std::vector<std::pair<std::string, std::int64_t>> fields;
    for (const auto& [name, value] : fields_->get_ref<const Json::object_t&>()) {
        const std::optional<std::int64_t> whole = WholeNumber(value, range);
        if (!whole) Fail(name, RangeText(range));
        fields.emplace_back(name, *whole);
    }
    return fields;
}

std::string JsonObject::Describe(const std::string& name) const {
    const Json* value = Find(name);
    return MakeMessage(Quote(name), place_.empty() ? "" : " of " + Quote(place_), " is ",
                       value == nullptr ? "missing" : Show(*value));
}

void JsonObject::Refuse(const std::string& name, std::string_view reason) const {
    throw InvalidArgument(MakeMessage("Translator: in ", file_, ", ", Describe(name), ", but ", reason));
}

}  // namespace kbest::translate
