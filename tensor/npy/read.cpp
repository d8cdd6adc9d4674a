#include <kbest/devices.h>
#include <kbest/error.h>
#include <kbest/npy.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <optional>
#include <system_error>
#include <vector>

#include "copy/strided_copy.h"
#include "npy/header.h"
#include "tensor_access.h"

namespace kbest {
namespace {

// Nothing for a stream that cannot seek, such as a pipe.
std::optional<std::int64_t> BytesLeft(std::istream& in) {
    std::streambuf& buffer = *in.rdbuf();
    const std::streampos here = buffer.pubseekoff(0, std::ios::cur, std::ios::in);
    if (here < 0) return std::nullopt;
    const std::streampos end = buffer.pubseekoff(0, std::ios::end, std::ios::in);
    if (end < 0) return std::nullopt;
    buffer.pubseekpos(here, std::ios::in);
    return end - here;
}

// The elements as the file orders them, in one axis. A header is not believed until its data is seen.
XTensor ReadElements(std::istream& in, const npy::Header& header, XMem* pool) {
    const std::int64_t count = header.shape.ElementCount();
    const std::int64_t bytes = count * UnitSize(header.dataType);
    const auto truncated = [&](std::int64_t available) {
        return IOError(MakeMessage("it is truncated: ", DataTypeName(header.dataType), ' ',
                                   header.shape.ToString(), " needs ", bytes,
                                   " bytes of data but there are only ", available));
    };
    const auto readPiece = [&](std::int64_t first, std::int64_t size, XMem* from) {
        XTensor piece = MakeTensor({size}, header.dataType, -1, {.mem = from});
        const auto got = static_cast<std::int64_t>(npy::ReadUpTo(in, piece.data, piece.GetDataSizeInChar()));
        if (got < piece.GetDataSizeInChar()) throw truncated(first * piece.unitSize + got);
        return piece;
    };
    if (const std::optional<std::int64_t> available = BytesLeft(in)) {
        if (*available < bytes) throw truncated(*available);
        return readPiece(0, count, pool);
    }

    constexpr std::int64_t kPieceElements = 1 << 20;
    XMem piecePool;
    std::vector<XTensor> pieces;
    for (std::int64_t first = 0; first < count; first += kPieceElements)
        pieces.push_back(readPiece(first, std::min(count - first, kPieceElements), &piecePool));
    XTensor whole = MakeTensor({count}, header.dataType, -1, {.mem = pool});
    for (std::int64_t i = 0; i < std::ssize(pieces); ++i)
        whole.SetData(pieces[i].data, pieces[i].unitNum, i * kPieceElements);
    return whole;
}

void SwapBytes(XTensor& flat) {
    DispatchUnitSize(flat.unitSize, [&](auto word) {
        std::byte* const end = Address(flat, flat.unitNum);
        for (std::byte* item = Address(flat, 0); item != end; item += sizeof word)
            std::reverse(item, item + sizeof word);
    });
}

XTensor ColumnMajorView(const XTensor& flat, const Shape& shape) {
    std::int64_t strides[kMaxOrder] = {1};
    for (int dim = 1; dim < shape.Order(); ++dim) strides[dim] = strides[dim - 1] * shape[dim - 1];
    return detail::TensorAccess::Alias(flat, 0, shape, strides);
}

XTensor ReadArray(std::istream& in, int devID) {
    const npy::Header header = npy::ReadHeader(in);
    // A temporary copy has its own pool, so that the default one does not go on caching it.
    XMem temporaryPool;
    const bool isTemporary = devID >= 0 || header.isFortranOrder;
    XTensor flat = ReadElements(in, header, isTemporary ? &temporaryPool : nullptr);
    if (header.isSwapped) SwapBytes(flat);
    XTensor shaped =
        header.isFortranOrder ? ColumnMajorView(flat, header.shape) : ReshapeView(flat, header.shape);
    if (isTemporary) return CopyToDevice(shaped, devID);
    return shaped;
}

[[noreturn]] void ThrowUnreadable(const std::string& name, std::string_view cause) {
    throw IOError(MakeMessage("ReadNpy: cannot read ", name, ": ", cause));
}

}  // namespace

XTensor ReadNpy(std::istream& in, int devID, const std::string& name) {
    GDevs.CheckDevice(devID, "ReadNpy");
    if (!in) ThrowUnreadable(name, "it is not open, or has already failed");
    try {
        return ReadArray(in, devID);
    } catch (const IOError& error) {
        ThrowUnreadable(name, error.what());
    }
}

XTensor ReadNpy(const std::filesystem::path& path, int devID) {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
        ThrowUnreadable(path.string(), "it is a directory");
    std::ifstream in(path, std::ios::binary);
    if (!in) {
        const std::string cause = std::generic_category().message(errno);
        ThrowUnreadable(path.string(), cause);
    }
    return ReadNpy(in, devID, path.string());
}

}  // namespace kbest
