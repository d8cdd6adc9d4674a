#include <kbest/borrowed_decoder.h>
#include <kbest/tensor_view.h>

#include <map>
#include <utility>

#include "family/tensors.h"

namespace kbest {
namespace {

using namespace translate;

bool IsPresent(const XTensor& tensor) { return tensor.order >= 0; }

// Collects views of a live model's tensors, under the names that a Model asks for.
class Borrower {
public:
    Borrower(const Family& family, const TensorFinder& find)
        : family_(family), naming_(*family.naming), find_(find) {}

    // A live model holds its positions as a table, even where it computed them, and the table may have grown.
    void AddPositions(StackSpec& stack) {
        using enum Positions;
        if (stack.positions == Rotary) {
            stack.maxPositions = RowsOf(tensors["decoder.rotary_cos"] = Require("rotary_cos"));
            tensors["decoder.rotary_sin"] = Require("rotary_sin");
        } else if (stack.positions != RelativeBuckets) {
            const std::string name =
                MakeMessage(DecoderPrefix(naming_), naming_.positions,
                            stack.positions == FairseqSinusoids ? ".weights" : ".weight");
            stack.positions = Learned;
            stack.maxPositions = RowsOf(tensors["decoder.positions"] = Require(name)) - stack.positionOffset;
        }
    }

    void AddWordTables() {
        tensors["decoder.embedding"] = Require(MakeMessage(DecoderPrefix(naming_), naming_.words, ".weight"));
        tensors["output.weight"] = Require(std::string(family_.outputWords));
        const std::string_view module = family_.outputWords.substr(0, family_.outputWords.find('.'));
        XTensor bias = Find(MakeMessage(module, ".bias"));
        if (family_.hasLogitBias) {
            if (IsPresent(bias)) Refuse(module, " has a bias beside ", kLogitBias);
            bias = SelectView(Require(std::string(kLogitBias)), 0, 0);
        }
        tensors["output.bias"] = std::move(bias);
    }

    void AddLayers(const ModelSpec& spec) {
        for (const TensorPlace& place : ListTensors(naming_, spec)) {
            if (tensors.contains(place.ours)) continue;
            XTensor tensor = place.isBias ? Find(place.theirs) : Require(place.theirs);
            if (!IsPresent(tensor)) continue;
            if (place.isTransposed) tensor = TransposeView(tensor, 0, 1);
            if (tensor.GetShape() != place.shape) {
                Refuse(place.theirs, " has shape ", tensor.GetShape().ToString(),
                       " but the configuration calls for ", place.shape.ToString());
            }
            tensors[place.ours] = SliceView(tensor, 0, place.firstRow, place.firstRow + place.rows);
        }
    }

    std::map<std::string, XTensor> tensors;

private:
    template <class... Parts>
    [[noreturn]] static void Refuse(const Parts&... parts) {
        throw InvalidArgument(MakeMessage("BorrowDecoder: ", parts...));
    }

    static std::int64_t RowsOf(const XTensor& table) { return table.order > 0 ? table.dimSize[0] : 0; }

    [[nodiscard]] XTensor Find(const std::string& name) const {
        XTensor tensor = find_(MakeMessage(naming_.prefix, name));
        return IsPresent(tensor) ? std::move(tensor) : find_(name);
    }

    [[nodiscard]] XTensor Require(const std::string& name) const {
        XTensor tensor = Find(name);
        if (!IsPresent(tensor)) Refuse("the model lacks ", name);
        return tensor;
    }

    const Family& family_;
    const Naming& naming_;
    const TensorFinder& find_;
};

}  // namespace

Model BorrowDecoder(std::string_view config, const TensorFinder& find, int threads) {
    JsonObject fields(config, "the model's configuration");
    const Family& family = FindFamily(fields, /*mustTranslate=*/false);
    ModelSpec spec = ReadArchitecture(family, fields).spec;
    spec.encoder = {};

    Borrower borrower(family, find);
    borrower.AddWordTables();
    borrower.AddPositions(spec.decoder);
    borrower.AddLayers(spec);
    const auto source = [&](const std::string& name, const Shape& /*shape*/) {
        const auto found = borrower.tensors.find(name);
        return found != borrower.tensors.end() && IsPresent(found->second) ? View(found->second) : XTensor();
    };
    const XTensor& embedding = borrower.tensors.at("decoder.embedding");
    return {spec,
            source,
            {.devID = embedding.devID,
             .computeType = embedding.dataType,
             .borrowsWeights = true,
             .threads = threads}};
}

}  // namespace kbest
