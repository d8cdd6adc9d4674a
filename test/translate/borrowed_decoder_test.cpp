// BorrowDecoder's reading of names and its refusals. test/python compares every family with Transformers.
#include <kbest/borrowed_decoder.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include "support/errors.h"
#include "translate/tiny_folder.h"

namespace kbest::test::borrowed_decoder {

// The tensors of a live BART, which lists its tied table under each of its names.
class BorrowedDecoderTest : public testing::Test {
protected:
    BorrowedDecoderTest() {
        folder.tensors["model.decoder.embed_tokens.weight"] = folder.tensors["model.shared.weight"];
        folder.tensors["lm_head.weight"] = folder.tensors["model.shared.weight"];
        for (const auto& [name, tiny] : folder.tensors)
            (live[name] = MakeTensor(tiny.shape)).SetData(tiny.items.data(), std::ssize(tiny.items));
        source->SetDataRand(-1, 1);
    }

    [[nodiscard]] Model Borrow() const {
        return BorrowDecoder(folder.config.dump(), [&](const std::string& name) {
            return live.contains(name) ? View(live.at(name)) : XTensor();
        });
    }

    [[nodiscard]] std::vector<float> Scores(const Model& model) const {
        const Request request{.target = {7, 30, 9}, .encodedSource = source};
        return Generator(model).Generate({request}, {.startWord = 3})[0].hypotheses.at(0).wordScores;
    }

    TinyFolder folder;
    std::map<std::string, XTensor> live;
    std::shared_ptr<XTensor> source = std::make_shared<XTensor>(MakeTensor({5, TinyFolder::kWidth}));
};

TEST_F(BorrowedDecoderTest, GivesTheDecoderOfItsConfigAndSeesAnEdit) {
    ModelSpec spec = folder.spec;
    spec.encoder = {};
    const Model expected(spec, [&](const std::string& wanted, const Shape& /*shape*/) {
        for (const auto& [name, tiny] : folder.tensors) {
            XTensor tensor = View(live.at(name));
            if (tiny.modelName == wanted)
                return name == "final_logits_bias" ? SelectView(tensor, 0, 0) : tensor;
        }
        return XTensor();
    });
    const Model model = Borrow();
    const std::vector<float> before = Scores(model);
    EXPECT_THAT(before, testing::Pointwise(testing::FloatNear(1e-4F), Scores(expected)));
    live.at("model.decoder.layers.0.fc2.weight").SetZeroAll();
    EXPECT_NE(Scores(model), before);
    EXPECT_EQ(Scores(model), Scores(Borrow()));
}

TEST_F(BorrowedDecoderTest, NamesWhatItLacks) {
    const std::string name = "model.decoder.layers.0.fc2.weight";
    live.at(name) = MakeTensor({2, 3});
    EXPECT_REFUSED((void)Borrow(), "BorrowDecoder: decoder.layers.0.fc2.weight has shape");
    live.erase(name);
    EXPECT_REFUSED((void)Borrow(), "BorrowDecoder: the model lacks decoder.layers.0.fc2.weight");
    folder.config["model_type"] = "opt";
    EXPECT_ERROR(Error, (void)Borrow(), "opt");
}

}  // namespace kbest::test::borrowed_decoder
