// A check's arguments, given as name=value.
#pragma once

#include <kbest/error.h>

#include <charconv>
#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace kbest::test::safety {

class Settings {
public:
    explicit Settings(std::span<char*> arguments) {
        for (const std::string argument : arguments) {
            const std::size_t equals = argument.find('=');
            if (equals == std::string::npos) throw InvalidArgument(argument + " is not name=value");
            values_[argument.substr(0, equals)] = argument.substr(equals + 1);
        }
    }

    std::string Text(const std::string& name) {
        const auto entry = values_.extract(name);
        return entry ? entry.mapped() : "";
    }

    std::int64_t Number(const std::string& name, std::int64_t fallback) {
        const std::string text = Text(name);
        const char* const end = text.data() + text.size();
        const auto [stop, error] = std::from_chars(text.data(), end, fallback);
        if (!text.empty() && (error != std::errc{} || stop != end))
            throw InvalidArgument(MakeMessage(name, " is ", text, " but must be an integer"));
        return fallback;
    }

    // Comes after the last of the above, so that a misspelt name cannot shrink a check unseen.
    void RefuseOthers() const {
        if (!values_.empty()) throw InvalidArgument("this check has no setting " + values_.begin()->first);
    }

private:
    std::map<std::string, std::string> values_;
};

}  // namespace kbest::test::safety
