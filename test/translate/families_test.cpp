// Each folder must give the Model that its spec and its tensors' names describe. test/python compares those
// models with Transformers.
#include <kbest/device_label.h>

#include <cmath>

#include "support/devices.h"
#include "support/errors.h"
#include "translate/tiny_folder.h"

namespace kbest::test::families {

void ExpectLoads(const TinyFolder& folder) {
    folder.Save();
    EXPECT_EQ(folder.Scores(), folder.ExpectedScores());
}

void Rename(TinyFolder& folder, const std::string& name, const std::string& newName) {
    auto node = folder.tensors.extract(name);
    node.key() = newName;
    folder.tensors.insert(std::move(node));
}

TinyTensor WordTable(unsigned seed, const std::string& modelName, std::int64_t words = TinyFolder::kWords) {
    return RandomTensor({words, TinyFolder::kWidth}, 1000 + seed, modelName);
}

using FamilyTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(FamilyTest);

TEST_P(FamilyTest, GivesTheModelOfItsConfig) {
    for (const char* type : {"marian", "m2m_100", "bart", "mbart", "pegasus", "blenderbot", "t5", "mt5"}) {
        const TinyFolder folder(type);
        EXPECT_EQ(folder.Scores(devID), folder.ExpectedScores(devID)) << type;
    }
}

TEST_P(FamilyTest, HasAnAutomaticType) {
    const TranslatorOptions options{.device = DeviceLabel(devID)};
    const Translator marian = TinyFolder("marian").Open(options);
    EXPECT_EQ(marian.Device(), devID < 0 ? "cpu" : "cuda:0");
    EXPECT_EQ(marian.ComputeType(), devID < 0 ? "float32" : "float16");
    for (const char* type : {"t5", "mt5"})
        EXPECT_EQ(TinyFolder(type).Open(options).ComputeType(), devID < 0 ? "float32" : "bfloat16");
}

TEST(FamilyNames, NeedNoPrefix) {
    TinyFolder folder;
    for (const auto& [name, tensor] : TinyTensors(folder.tensors)) {
        if (name.starts_with("model.")) Rename(folder, name, name.substr(6));
    }
    ExpectLoads(folder);
    folder.tensors["model.shared.weight"] = folder.tensors["shared.weight"];
    EXPECT_ERROR(IOError, folder.SaveAndOpen(), R"(it has both "model.shared.weight" and "shared.weight")");
}

TEST(FamilyNames, ATiedTableMayHaveAnyOfItsNamesOrAll) {
    for (const std::string prefix : {"model.", ""}) {
        TinyFolder folder(prefix.empty() ? "t5" : "marian");
        const TinyTensor table = folder.tensors[prefix + "shared.weight"];
        const std::string names[] = {prefix + "encoder.embed_tokens.weight",
                                     prefix + "decoder.embed_tokens.weight", "lm_head.weight",
                                     prefix + "shared.weight"};
        for (const std::string& stored : names) {
            for (const std::string& name : names) folder.tensors.erase(name);
            folder.tensors[stored] = table;
            ExpectLoads(folder);
        }
        for (const std::string& name : names) folder.tensors[name] = table;
        ExpectLoads(folder);
    }
}

TEST(FamilyNames, TablesThatDifferAreNotTied) {
    TinyFolder folder;
    folder.tensors["model.encoder.embed_tokens.weight"] = WordTable(1, "encoder.embedding");
    // Only its last item tells this one from the shared table.
    TinyTensor& output = folder.tensors["lm_head.weight"] = folder.tensors["model.shared.weight"];
    output.modelName = "output.weight";
    output.items.back() += 4;
    ExpectLoads(folder);
}

TEST(FamilyNames, AnUntiedOutputMustBeStored) {
    TinyFolder folder;
    folder.config["tie_word_embeddings"] = false;
    EXPECT_ERROR(IOError, folder.SaveAndOpen(), R"(model.safetensors: it lacks tensor "lm_head.weight")");
    folder.tensors["lm_head.weight"] = WordTable(1, "output.weight");
    ExpectLoads(folder);
    Rename(folder, "model.shared.weight", "model.decoder.embed_tokens.weight");
    ExpectLoads(folder);
}

TEST(FamilyNames, OldTensorsThatNothingReadsAreSkipped) {
    TinyFolder bart;
    bart.tensors["model.encoder.version"] = RandomTensor({1}, 1);
    bart.tensors.erase("final_logits_bias");
    ExpectLoads(bart);
    TinyFolder t5("t5");
    t5.tensors["decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"] =
        RandomTensor({8, 3}, 1);
    ExpectLoads(t5);
    TinyFolder m2m100("m2m_100");
    m2m100.tensors["model.decoder.embed_positions.weights"] = RandomTensor({26, TinyFolder::kWidth}, 1);
    ExpectLoads(m2m100);
}

TEST(FamilyFields, MarianMayHaveTwoVocabularies) {
    TinyFolder folder("marian");
    folder.config.update({{"share_encoder_decoder_embeddings", false}, {"decoder_vocab_size", 29}});
    folder.spec.decoder.vocabulary = 29;
    folder.tensors.erase("model.shared.weight");
    folder.tensors["final_logits_bias"] = RandomTensor({1, 29}, 1, "output.bias");
    folder.tensors["lm_head.weight"] = WordTable(1, "decoder.embedding", 29);
    EXPECT_ERROR(IOError, folder.SaveAndOpen(), R"(it lacks tensor "model.encoder.embed_tokens.weight")");
    folder.tensors["model.encoder.embed_tokens.weight"] = WordTable(2, "encoder.embedding");
    ExpectLoads(folder);
}

TEST(FamilyFields, StoredSinusoidsAreTakenAsTheyAre) {
    TinyFolder folder("pegasus");
    folder.tensors["model.decoder.embed_positions.weight"] =
        RandomTensor({TinyFolder::kPositions, TinyFolder::kWidth}, 1, "decoder.positions");
    folder.spec.decoder.positions = Positions::Learned;
    ExpectLoads(folder);
}

TEST(FamilyFields, T5ScalesAsEitherVersionOfTransformersSaysIt) {
    TinyFolder folder("t5");
    Rename(folder, "shared.weight", "decoder.embed_tokens.weight");  // as MADLAD stores it
    folder.tensors["lm_head.weight"] = WordTable(1, "output.weight");
    folder.config.update({{"tie_word_embeddings", true}, {"scale_decoder_outputs", true}});
    ExpectLoads(folder);
    folder.spec.outputScale = 1;
    folder.config["scale_decoder_outputs"] = false;
    ExpectLoads(folder);
    folder.config.update({{"tie_word_embeddings", false}, {"scale_decoder_outputs", nullptr}});
    ExpectLoads(folder);
}

TEST(FamilyFields, ChooseTheActivationAndTheScale) {
    TinyFolder marian("marian");
    marian.config.update({{"activation_function", "swish"}, {"scale_embedding", true}});
    for (StackSpec* stack : {&marian.spec.encoder, &marian.spec.decoder}) {
        stack->activation = Activation::Silu;
        stack->embeddingScale = std::sqrt(float{TinyFolder::kWidth});
    }
    ExpectLoads(marian);

    TinyFolder mt5("mt5");
    mt5.config.update({{"feed_forward_proj", "gated-silu"}, {"layer_norm_epsilon", 0.25}});
    mt5.spec.encoder.activation = mt5.spec.decoder.activation = Activation::Silu;
    mt5.spec.normEpsilon = 0.25F;
    ExpectLoads(mt5);
    mt5.config["dense_act_fn"] = "gelu";
    mt5.spec.encoder.activation = mt5.spec.decoder.activation = Activation::Gelu;
    ExpectLoads(mt5);
}

TEST(FamilyFields, AGeneralNameWins) {
    TinyFolder folder;
    folder.config["num_attention_heads"] = folder.spec.encoder.selfAttention.heads = 4;
    ExpectLoads(folder);
}

TEST(FamilyFields, ThoseOfOldFoldersAreHarmless) {
    TinyFolder folder("marian");
    folder.config.update(Json::parse(R"({
        "_name_or_path": "x", "_num_labels": 3, "activation_dropout": 0.0, "add_bias_logits": false,
        "add_final_layer_norm": false, "architectures": ["MarianMTModel"], "bad_words_ids": [[36]],
        "classif_dropout": 0.0, "decoder_layerdrop": 0.0, "extra_pos_embeddings": 0, "forced_eos_token_id": 0,
        "gradient_checkpointing": false, "id2label": {"0": "LABEL_0"}, "init_std": 0.02,
        "is_encoder_decoder": true, "max_length": 512, "normalize_before": true, "normalize_embedding": false,
        "num_beam_groups": 1, "num_beams": 6, "num_hidden_layers": 2, "output_past": true, "prefix": " ",
        "pruned_heads": {}, "static_position_embeddings": true, "task_specific_params": {"a": {"b": 1}},
        "tokenizer_class": "NllbTokenizer", "torch_dtype": "float16", "transformers_version": "4.7.0.dev0",
        "unheard_of": null, "use_cache": true})"));
    ExpectLoads(folder);
}

TEST(FamilyFields, WhatKbestLacksIsNamed) {
    for (const char* change : {R"({"model_type": "blenderbot-small"})", R"({"activation_function": "mish"})",
                               R"({"quantization_config": {"bits": 4}})", R"({"tie_encoder_decoder": true})",
                               R"({"is_encoder_decoder": false})", R"({"pruned_heads": {"0": [1]}})",
                               R"({"rope_theta": 10000})"}) {
        TinyFolder folder;
        folder.config.update(Json::parse(change));
        EXPECT_REFUSED(folder.SaveAndOpen(),
                       "config.json, \"" + Json::parse(change).begin().key() + "\" is ");
    }
}

}  // namespace kbest::test::families
