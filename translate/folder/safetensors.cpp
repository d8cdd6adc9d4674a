#include "folder/safetensors.h"

#include <kbest/tensor_share.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "folder/json.h"

namespace kbest::translate {
namespace {

static_assert(std::endian::native == std::endian::little, "the format's numbers are read as they lie");

constexpr std::int64_t kLengthBytes = 8;

// It has 4 bits of exponent with a bias of 7, and 3 of fraction. It has no infinity, and one NaN of each
// sign.
Float16 WidenE4M3(std::uint8_t bits) {
    const int exponent = bits >> 3 & 15;
    const int fraction = bits & 7;
    if (exponent == 15 && fraction == 7) return ToFloat16(std::numeric_limits<double>::quiet_NaN());
    const double size = exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
    return ToFloat16(bits >= 128 ? -size : size);
}

// It is the upper byte of a float16.
Float16 WidenE5M2(std::uint8_t bits) { return {static_cast<std::uint16_t>(bits << 8)}; }

constexpr StoredType kStoredTypes[] = {
    {"F64", 8, true, X_DOUBLE},
    {"F32", 4, true, X_FLOAT},
    {"F16", 2, true, X_FLOAT16},
    {"BF16", 2, true, X_BFLOAT16},
    {"F8_E4M3", 1, true, X_FLOAT16, WidenE4M3},
    {"F8_E5M2", 1, true, X_FLOAT16, WidenE5M2},
    {"BOOL", 1},
    {"I8", 1},
    {"U8", 1},
    {"I16", 2},
    {"U16", 2},
    {"I32", 4},
    {"U32", 4},
    {"I64", 8},
    {"U64", 8},
};

std::string ReadHeader(const File& file, std::int64_t& budget) {
    if (file.Size() < kLengthBytes)
        FailToRead(file.Name(), "it is truncated: it has only ", file.Size(), " bytes");
    std::uint64_t length = 0;
    file.Read(0, kLengthBytes, &length);
    if (std::memcmp(&length, "version ", kLengthBytes) == 0)
        FailToRead(file.Name(), "it is a pointer of Git LFS. `git lfs pull` fetches the weights");
    if (std::cmp_greater(length, file.Size() - kLengthBytes)) {
        FailToRead(file.Name(), "it is truncated, or is not safetensors: its header claims ", length,
                   " bytes but the file has ", file.Size());
    }
    if (std::cmp_greater(length, budget)) {
        FailToRead(file.Name(), "its header has ", length, " bytes, and the limit for all of a folder's is ",
                   kMaxJsonBytes);
    }
    budget -= static_cast<std::int64_t>(length);
    std::string header(length, '\0');
    file.Read(kLengthBytes, std::ssize(header), header.data());
    return header;
}

const StoredType* ReadType(const JsonObject& entry) {
    const std::string name = entry.Text("dtype").value_or("");
    const StoredType* type = std::ranges::find(kStoredTypes, name, &StoredType::name);
    if (type == std::end(kStoredTypes)) entry.Fail("dtype", "a known type, such as F32, F16 or BF16");
    return type;
}

Shape ReadShape(const JsonObject& entry) {
    if (!entry.Has("shape")) entry.Fail("shape", "a list of sizes");
    try {
        return entry.Integers("shape", {0, kMaxElements});
    } catch (const InvalidArgument&) {
        entry.Fail("shape", "a shape of at most ", kMaxOrder, " axes and ", kMaxElements, " elements");
    }
}

StoredTensor ReadEntry(const JsonObject& header, const std::string& name,
                       const std::shared_ptr<const File>& file, std::int64_t dataStart) {
    const JsonObject entry = header.Object(name);
    const std::vector<std::int64_t> offsets = entry.Integers("data_offsets", {0, kMaxElements});
    if (offsets.size() != 2) entry.Fail("data_offsets", "a start and an end");
    StoredTensor tensor{name, ReadType(entry), ReadShape(entry), file, dataStart + offsets[0]};
    if (offsets[1] - offsets[0] != tensor.Bytes()) {
        entry.Fail("data_offsets", tensor.Bytes(), " bytes apart, for ", tensor.type->name, ' ',
                   tensor.shape.ToString());
    }
    return tensor;
}

// The format wants each byte after the header to belong to exactly one tensor.
void CheckLayout(std::vector<StoredTensor>& tensors, const File& file, std::int64_t dataStart) {
    std::ranges::sort(tensors, {},
                      [](const StoredTensor& tensor) { return std::pair(tensor.offset, tensor.Bytes()); });
    std::int64_t end = dataStart;
    std::string_view previous;
    for (const StoredTensor& tensor : tensors) {
        if (tensor.offset < end)
            FailToRead(file.Name(), "tensor ", Quote(tensor.name), " overlaps ", Quote(previous));
        if (tensor.offset > end) {
            FailToRead(file.Name(), "the ", tensor.offset - end, " bytes before tensor ", Quote(tensor.name),
                       " belong to no tensor");
        }
        end += tensor.Bytes();
        if (end > file.Size()) {
            FailToRead(file.Name(), "it is truncated: tensor ", Quote(tensor.name), " ends at byte ", end,
                       " but the file has ", file.Size());
        }
        previous = tensor.name;
    }
    if (end < file.Size())
        FailToRead(file.Name(), "its last ", file.Size() - end, " bytes belong to no tensor");
}

// A pool would keep this memory after the model has copied it.
std::shared_ptr<void> Allocate(const StoredTensor& stored) {
    const std::int64_t bytes = stored.shape.ElementCount() * UnitSize(stored.type->loadedAs);
    void* memory = operator new(static_cast<std::size_t>(bytes), std::nothrow);
    if (memory == nullptr) {
        throw OutOfMemory(MakeMessage("Translator: there is no room for the ", bytes, " bytes of tensor ",
                                      Quote(stored.name), " of ", stored.file->Name()));
    }
    return {memory, [](void* given) { operator delete(given); }};
}

// Widens `count` bytes in place. It goes backwards, so that no result covers a byte that is yet to be read.
void Widen(const StoredType& type, void* memory, std::int64_t count) {
    std::array<Float16, 256> table{};
    for (std::size_t bits = 0; bits < table.size(); ++bits)
        table[bits] = type.widen(static_cast<std::uint8_t>(bits));
    for (std::int64_t i = count - 1; i >= 0; --i)
        static_cast<Float16*>(memory)[i] = table[static_cast<const std::uint8_t*>(memory)[i]];
}

}  // namespace

std::vector<StoredTensor> ListSafetensors(const std::shared_ptr<const File>& file,
                                          std::int64_t& headerBudget) {
    const std::string text = ReadHeader(*file, headerBudget);
    const JsonObject header(text, file->Name());
    const std::int64_t dataStart = kLengthBytes + std::ssize(text);
    std::vector<StoredTensor> tensors;
    for (const std::string& name : header.Names()) {
        if (name != "__metadata__") tensors.push_back(ReadEntry(header, name, file, dataStart));
    }
    CheckLayout(tensors, *file, dataStart);
    return tensors;
}

XTensor Load(const StoredTensor& stored) {
    const StoredType& type = *stored.type;
    if (type.widen == nullptr && stored.offset % type.bytes == 0 && stored.Bytes() > 0)
        return ShareTensor(stored.file->Map(stored.offset, stored.Bytes()), stored.shape, type.loadedAs);
    const std::shared_ptr<void> copy = Allocate(stored);
    stored.file->Read(stored.offset, stored.Bytes(), copy.get());
    if (type.widen != nullptr) Widen(type, copy.get(), stored.Bytes());
    return ShareTensor(copy, stored.shape, type.loadedAs);
}

bool AreIdentical(const StoredTensor& first, const StoredTensor& second) {
    if (&first == &second) return true;
    if (first.type != second.type || first.shape != second.shape) return false;
    constexpr std::int64_t kChunkBytes = 1 << 16;
    std::vector<char> ofFirst(kChunkBytes);
    std::vector<char> ofSecond(kChunkBytes);
    for (std::int64_t done = 0; done < first.Bytes(); done += kChunkBytes) {
        const std::int64_t bytes = std::min(kChunkBytes, first.Bytes() - done);
        first.file->Read(first.offset + done, bytes, ofFirst.data());
        second.file->Read(second.offset + done, bytes, ofSecond.data());
        if (ofFirst != ofSecond) return false;
    }
    return true;
}

}  // namespace kbest::translate
