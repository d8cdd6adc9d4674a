#include "glossary/table.h"

#include <kbest/error.h>

#include <algorithm>

#include "unicode/characters.h"

namespace kbest::translate {
namespace {

constexpr std::string_view kCellEnds = "\t\r\n";
constexpr std::size_t kNowhere = std::string_view::npos;

// The place of the quote that closes the one at the start. Two quotes in a row stand for one.
std::size_t ClosingQuote(std::string_view text) {
    std::size_t found = text.find('"', 1);
    while (found != kNowhere && text.substr(found + 1).starts_with('"')) found = text.find('"', found + 2);
    return found;
}

}  // namespace

TableReader::TableReader(std::string_view bytes, const std::string& name) : rest_(bytes), name_(name) {
    if (rest_.starts_with("\uFEFF")) rest_.remove_prefix(3);
}

void TableReader::Fail(std::size_t line, std::string_view problem) const {
    throw InvalidArgument(MakeMessage("Glossary: line ", line, " of ", name_, ' ', problem));
}

void TableReader::CheckText(std::string_view cell) const {
    if (const std::optional<std::string> problem = WhyNotText(cell))
        Fail(line_, *problem + ". The file must be UTF-8");
}

std::string TableReader::ReadCell() {
    const std::string_view plain = rest_.substr(0, rest_.find_first_of(kCellEnds));
    CheckText(plain);
    const std::size_t close = plain.starts_with('"') ? ClosingQuote(rest_) : 0;
    const bool isQuoted = close > 0 && close != kNowhere &&
                          (close + 1 == rest_.size() || kCellEnds.find(rest_[close + 1]) != kNowhere);
    // As in `"Smart" mode`, quotes that close within the cell are its own text.
    if (!isQuoted && close < std::max<std::size_t>(plain.size(), 1)) {
        rest_.remove_prefix(plain.size());
        return std::string(Trimmed(plain));
    }
    // A cell may have a line break. With a tab too, it has swallowed other rows.
    const std::string_view inner = rest_.substr(1, close - 1);
    if (!isQuoted || (inner.find('\t') != kNowhere && inner.find_first_of("\r\n") != kNowhere))
        Fail(line_,
             "opens a quote that its cell does not close. Remove it, or write the cell in quotes with that "
             "one doubled");
    CheckText(inner);
    rest_.remove_prefix(close + 1);
    line_ += std::ranges::count(inner, '\n');
    std::string cell;
    for (const std::string_view part : Split(inner, "\"\"")) cell.append(part) += '"';
    cell.pop_back();
    return std::string(Trimmed(cell));
}

bool TableReader::Next(Row& row) {
    while (!rest_.empty()) {
        row = {line_, {ReadCell()}};
        while (rest_.starts_with('\t')) {
            rest_.remove_prefix(1);
            row.cells.push_back(ReadCell());
        }
        rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest_.size(), 1));
        ++line_;
        if (!std::ranges::all_of(row.cells, &std::string::empty)) return true;
    }
    return false;
}

}  // namespace kbest::translate
