// Text with tabs between its cells, as editors and spreadsheets save it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kbest::translate {

struct Row {
    std::size_t line = 0;            // on which it begins, from 1
    std::vector<std::string> cells;  // trimmed
};

class TableReader {
public:
    // Messages call the file `name`.
    TableReader(std::string_view bytes, const std::string& name);

    // Skips rows with no text. Returns false at the end.
    bool Next(Row& row);

    // Throws InvalidArgument.
    [[noreturn]] void Fail(std::size_t line, std::string_view problem) const;

private:
    void CheckText(std::string_view cell) const;
    std::string ReadCell();

    std::string_view rest_;
    const std::string& name_;
    std::size_t line_ = 1;
};

}  // namespace kbest::translate
