// SentencePiece's model files. The library installs no header for their messages, so the few fields that
// matter here are read and written in Protocol Buffers' wire format.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kbest::translate {

struct Piece {
    // The numbers are the format's.
    enum class Type { Normal = 1, Unknown = 2, Control = 3, UserDefined = 4, Unused = 5, Byte = 6 };

    std::string text;
    float score = 0;
    Type type = Type::Normal;
};

struct PieceModel {
    static PieceModel Read(const std::filesystem::path& path);
    // One that only segments: it normalises nothing, and adds no space before the text.
    static PieceModel Plain(std::vector<Piece> pieces, bool isBpe);

    // It leaves out a file's self-tests, whose failures the library would print.
    std::string Serialise() const;

    std::vector<Piece> pieces;
    std::string table;     // for normalisation; may be empty
    std::string settings;  // the trainer's and the normaliser's fields, still serialised
};

}  // namespace kbest::translate
