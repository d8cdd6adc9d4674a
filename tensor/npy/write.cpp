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

// Files that change together or not at all.
class FileGroup {
public:
    explicit FileGroup(const std::vector<NpyOutput>& outputs) : outputs_(outputs) {}

    void Open() {
        ForEach([&](std::size_t i) {
            files_.emplace_back(outputs_[i].path);
            CheckDiffersFromEarlier(i);
        });
    }

    void Write() {
        // What a pipe has been given cannot be taken back, so it goes after the unnamed files. It may also
        // wait for ever, so it goes before signals are held.
        WriteThose(Draft::kUnnamed);
        WriteThose(Draft::kNone);
        // From here on there are hidden names, which a signal would leave behind.
        heldSignals_.emplace();
        WriteThose(Draft::kHidden);
    }

    void Install() {
        try {
            ForEach([&](std::size_t i) {
                // Where letter case is ignored, two new names show as one only once the first exists.
                CheckDiffersFromEarlier(i);
                files_[i].Install(/*mayUndo=*/i + 1 < files_.size());
            });
        } catch (...) {
            for (npy::OutputFile& file : files_) file.Undo();
            throw;
        }
    }

private:
    using Draft = npy::OutputFile::Draft;

    // Calls step(i) for each output, and names the one that fails.
    template <class Step>
    void ForEach(const Step& step) const {
        for (std::size_t i = 0; i < outputs_.size(); ++i) {
            try {
                step(i);
            } catch (const std::system_error& error) {
                throw IOError(MakeMessage("WriteNpy: cannot write ", outputs_[i].path.string(), ": ",
                                          error.code().message()));
            }
        }
    }

    void CheckDiffersFromEarlier(std::size_t i) const {
        for (std::size_t earlier = 0; earlier < i; ++earlier) {
            if (!files_[i].HasSameTarget(files_[earlier])) continue;
            throw InvalidArgument(MakeMessage("WriteNpy: ", outputs_[earlier].path.string(), " and ",
                                              outputs_[i].path.string(),
                                              " are the same file, but each tensor needs its own"));
        }
    }

    void WriteThose(Draft draft) {
        ForEach([&](std::size_t i) {
            if (files_[i].GetDraft() != draft) return;
            Serialize(outputs_[i].tensor, [&](Bytes bytes) { files_[i].Write(bytes); });
            files_[i].Finish();
        });
    }

    const std::vector<NpyOutput>& outputs_;
    std::optional<npy::HeldSignals> heldSignals_;  // before files_, so that it outlasts their hidden names
    std::deque<npy::OutputFile> files_;
};

}  // namespace

void WriteNpy(const std::vector<NpyOutput>& outputs) {
    for (const NpyOutput& output : outputs) output.tensor.get().CheckReadable("WriteNpy");
    FileGroup files(outputs);
    files.Open();
    files.Write();
    files.Install();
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
