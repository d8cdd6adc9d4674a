#include <kbest/error.h>
#include <kbest/npy.h>

#include <cstring>
#include <deque>
#include <optional>
#include <ostream>
#include <system_error>
#include <vector>

#include "chunks.h"
#include "npy/header.h"
#include "npy/held_signals.h"
#include "npy/output_file.h"

namespace kbest {
namespace {

using Bytes = std::span<const std::byte>;

std::vector<float> WidenBFloat16(Bytes bytes) {
    std::vector<float> wide(bytes.size() / sizeof(BFloat16));
    for (std::size_t i = 0; i < wide.size(); ++i) {
        BFloat16 narrow{};
        std::memcpy(&narrow, &bytes[i * sizeof narrow], sizeof narrow);
        wide[i] = ToFloat(narrow);
    }
    return wide;
}

// Passes the whole file to write(Bytes), a piece at a time.
template <class Write>
void Serialize(const XTensor& tensor, const Write& write) {
    const bool isWidened = tensor.dataType == X_BFLOAT16;
    const std::string header = npy::FormatHeader(isWidened ? X_FLOAT : tensor.dataType, tensor.GetShape());
    write(std::as_bytes(std::span(header)));
    ReadChunks(tensor, 0, [&](Bytes bytes, std::int64_t) {
        if (!isWidened) return write(bytes);
        const std::vector<float> wide = WidenBFloat16(bytes);
        write(std::as_bytes(std::span(wide)));
    });
}

// Calls step(i) for each output, and names the one that fails.
template <class Step>
void ForEachOutput(const std::vector<NpyOutput>& outputs, const Step& step) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        try {
            step(i);
        } catch (const std::system_error& error) {
            throw IOError(MakeMessage("WriteNpy: cannot write ", outputs[i].path.string(), ": ",
                                      error.code().message()));
        }
    }
}

void CheckDiffersFromEarlier(const std::vector<NpyOutput>& outputs, const std::deque<npy::OutputFile>& files,
                             std::size_t i) {
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
        if (!files[i].HasSameTarget(files[earlier])) continue;
        throw InvalidArgument(MakeMessage("WriteNpy: ", outputs[earlier].path.string(), " and ",
                                          outputs[i].path.string(),
                                          " are the same file, but each tensor needs its own"));
    }
}

}  // namespace

void WriteNpy(const std::vector<NpyOutput>& outputs) {
    for (const NpyOutput& output : outputs) output.tensor.get().CheckReadable("WriteNpy");
    std::optional<npy::HeldSignals> heldSignals;  // before the files, so that it outlasts their hidden names
    std::deque<npy::OutputFile> files;
    ForEachOutput(outputs, [&](std::size_t i) {
        files.emplace_back(outputs[i].path);
        CheckDiffersFromEarlier(outputs, files, i);
    });

    // What a pipe has been given cannot be taken back, so it goes after the unnamed files. It may also wait
    // for ever, so it goes before signals are held.
    using Draft = npy::OutputFile::Draft;
    for (const Draft draft : {Draft::kUnnamed, Draft::kNone, Draft::kHidden}) {
        // From here on there are hidden names, which a signal would leave behind.
        if (draft == Draft::kHidden) heldSignals.emplace();
        ForEachOutput(outputs, [&](std::size_t i) {
            if (files[i].GetDraft() != draft) return;
            Serialize(outputs[i].tensor, [&](Bytes bytes) { files[i].Write(bytes); });
            files[i].Finish();
        });
    }

    try {
        ForEachOutput(outputs, [&](std::size_t i) {
            // Where letter case is ignored, two new names show as one only once the first exists.
            CheckDiffersFromEarlier(outputs, files, i);
            files[i].Install(/*mayUndo=*/i + 1 < files.size());
        });
    } catch (...) {
        for (npy::OutputFile& file : files) file.Undo();
        throw;
    }
}

void WriteNpy(const std::filesystem::path& path, InputTensor tensor) { WriteNpy({{path, *tensor}}); }

void WriteNpy(std::ostream& out, InputTensor tensor) {
    tensor->CheckReadable("WriteNpy");
    Serialize(*tensor, [&](Bytes bytes) {
        if (!out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)).flush()) {
            throw IOError("WriteNpy: cannot write to the stream");
        }
    });
}

}  // namespace kbest
