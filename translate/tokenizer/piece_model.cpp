#include "tokenizer/piece_model.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "folder/file.h"

namespace kbest::translate {
namespace {

constexpr std::int64_t kMaxModelBytes = std::int64_t{32} << 20;

enum WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

// A field's key is its number and its wire type.
constexpr std::uint64_t Key(int number, WireType type) { return number << 3 | type; }

constexpr std::uint64_t kModelPiece = Key(1, kBytes), kModelTrainer = Key(2, kBytes),
                        kModelNormalizer = Key(3, kBytes);
constexpr std::uint64_t kPieceText = Key(1, kBytes), kPieceScore = Key(2, kFixed32),
                        kPieceType = Key(3, kVarint);
constexpr std::uint64_t kTrainerModelType = Key(3, kVarint), kUnigram = 1, kBpe = 2;
constexpr std::uint64_t kNormalizerTable = Key(2, kBytes), kNormalizerAddsSpace = Key(3, kVarint),
                        kNormalizerTrims = Key(4, kVarint);

struct Field {
    std::uint64_t key = 0;
    std::uint64_t number = 0;     // of a varint
    std::string_view bytes = {};  // of the other types
};

class FieldReader {
public:
    FieldReader(std::string_view message, const std::string& file) : rest_(message), file_(file) {}

    bool Next(Field& field) {
        if (rest_.empty()) return false;
        field = {.key = Varint()};
        switch (field.key & 7) {
            case kVarint:
                field.number = Varint();
                break;
            case kFixed64:
                field.bytes = Take(8);
                break;
            case kBytes:
                field.bytes = Take(Varint());
                break;
            case kFixed32:
                field.bytes = Take(4);
                break;
            default:
                Fail();
        }
        return true;
    }

    [[noreturn]] void Fail() const { FailToRead(file_, "it is cut short, or is not a SentencePiece model"); }

private:
    std::string_view Take(std::uint64_t bytes) {
        if (bytes > rest_.size()) Fail();
        const std::string_view taken = rest_.substr(0, bytes);
        rest_.remove_prefix(bytes);
        return taken;
    }

    std::uint64_t Varint() {
        std::uint64_t number = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            const auto byte = static_cast<std::uint8_t>(Take(1)[0]);
            number |= std::uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80) return number;
        }
        Fail();
    }

    std::string_view rest_;
    const std::string& file_;
};

std::string Varint(std::uint64_t number) {
    std::string bytes;
    for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
    return bytes + static_cast<char>(number);
}

std::string NumberField(std::uint64_t key, std::uint64_t number) { return Varint(key) + Varint(number); }

std::string BytesField(std::uint64_t key, std::string_view bytes) {
    return NumberField(key, bytes.size()).append(bytes);
}

Piece ReadPiece(std::string_view message, const std::string& file) {
    Piece piece;
    FieldReader reader(message, file);
    for (Field field; reader.Next(field);) {
        if (field.key == kPieceText) piece.text = field.bytes;
        if (field.key == kPieceScore) std::memcpy(&piece.score, field.bytes.data(), sizeof piece.score);
        if (field.key == kPieceType) piece.type = static_cast<Piece::Type>(field.number);
    }
    if (piece.text.empty() || !std::isfinite(piece.score)) reader.Fail();
    return piece;
}

}  // namespace

PieceModel PieceModel::Read(const std::filesystem::path& path) {
    const File file(path);
    const std::string bytes = file.ReadAll(kMaxModelBytes);
    PieceModel model;
    bool hasNormalizer = false;
    FieldReader reader(bytes, file.Name());
    for (Field field; reader.Next(field);) {
        if (field.key == kModelPiece) model.pieces.push_back(ReadPiece(field.bytes, file.Name()));
        if (field.key == kModelTrainer || field.key == kModelNormalizer)
            model.settings += BytesField(field.key, field.bytes);
        if (field.key != kModelNormalizer) continue;
        hasNormalizer = true;
        FieldReader normalizer(field.bytes, file.Name());
        for (Field inner; normalizer.Next(inner);) {
            if (inner.key == kNormalizerTable) model.table = inner.bytes;
        }
    }
    // The normaliser's settings come after the pieces, so a file that was cut between two fields lacks them.
    if (model.pieces.empty() || !hasNormalizer) reader.Fail();
    return model;
}

PieceModel PieceModel::Plain(std::vector<Piece> pieces, bool isBpe) {
    const std::string normalizer = NumberField(kNormalizerAddsSpace, 0) + NumberField(kNormalizerTrims, 0);
    return {.pieces = std::move(pieces),
            .table = {},
            .settings = BytesField(kModelTrainer, NumberField(kTrainerModelType, isBpe ? kBpe : kUnigram)) +
                        BytesField(kModelNormalizer, normalizer)};
}

std::string PieceModel::Serialise() const {
    std::string bytes;
    for (const Piece& piece : pieces) {
        std::string message = BytesField(kPieceText, piece.text) + Varint(kPieceScore);
        message.append(reinterpret_cast<const char*>(&piece.score), sizeof piece.score);
        message += NumberField(kPieceType, static_cast<std::uint64_t>(piece.type));
        bytes += BytesField(kModelPiece, message);
    }
    return bytes + settings;
}

}  // namespace kbest::translate
