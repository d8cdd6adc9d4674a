#include "demo/recording.h"

#include <kbest/error.h>
#include <kbest/npy.h>

#include <fstream>
#include <string_view>

namespace kbest::demo {
namespace {

// A piece holds no blanks, so those around a line are an editor's, as are a byte-order mark and empty lines.
std::vector<std::string> ReadLines(const std::filesystem::path& path) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    constexpr const char* kBlanks = " \t\r";
    std::ifstream file(path);
    if (!file) throw IOError(MakeMessage("cannot open ", path.string()));
    std::vector<std::string> lines;
    for (std::string line; std::getline(file, line);) {
        if (line.find('\0') != std::string::npos)
            throw IOError(MakeMessage(path.string(), " is not UTF-8 text"));
        if (lines.empty() && line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
        line.erase(0, line.find_first_not_of(kBlanks));
        line.erase(line.find_last_not_of(kBlanks) + 1);
        if (!line.empty()) lines.push_back(line);
    }
    if (lines.empty()) throw IOError(MakeMessage(path.string(), " has no text"));
    return lines;
}

}  // namespace

Recording ReadRecording(const std::filesystem::path& folder) {
    Recording recording{ReadLines(folder / "source.txt").front(), ReadLines(folder / "vocabulary.txt"),
                        ReadNpy(folder / "logits.npy")};
    const XTensor& logits = recording.logits;
    if (logits.order != 2 || logits.GetDim(1) != std::ssize(recording.pieces)) {
        throw IOError(MakeMessage(folder.string(), ": vocabulary.txt has ", recording.pieces.size(),
                                  " lines, so logits.npy should be [steps, ", recording.pieces.size(),
                                  "], but it is ", logits.ShapeString()));
    }
    return recording;
}

}  // namespace kbest::demo
