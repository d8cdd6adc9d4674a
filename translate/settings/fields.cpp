#include "settings/fields.h"

#include <algorithm>
#include <span>
#include <string_view>

namespace kbest::translate {
namespace {

// Something that kbest lacks, and the value, in JSON, that turns it off. Null does so too.
struct Lacking {
    const char* name;
    std::string_view off = "null";
};

constexpr Lacking kLackingInModel[] = {
    {"auto_map"},
    {"pruned_heads", "{}"},
    {"quantization_config"},
    {"tie_encoder_decoder", "false"},
};

constexpr Lacking kLackingSettings[] = {
    {"begin_suppress_tokens", "[]"},
    {"constraints"},
    {"diversity_penalty", "0"},
    {"dola_layers"},
    {"encoder_repetition_penalty", "1"},
    {"exponential_decay_length_penalty"},
    {"force_words_ids"},
    {"forced_decoder_ids", "[]"},
    {"generation_kwargs", "{}"},
    {"guidance_scale", "1"},
    {"max_time"},
    {"num_beam_groups", "1"},
    {"penalty_alpha", "0"},
    {"remove_invalid_values", "false"},
    {"sequence_bias"},
    {"stop_strings"},
    {"token_healing", "false"},
    {"watermarking_config"},
};

// clang-format off
// Those that ReadFolderSettings reads.
constexpr std::string_view kUnderstoodSettings[] = {
    "bad_words_ids", "bos_token_id", "cache_implementation", "decoder_start_token_id", "do_sample",
    "early_stopping", "encoder_no_repeat_ngram_size", "eos_token_id", "epsilon_cutoff", "eta_cutoff",
    "force_bos_token_to_be_generated", "forced_bos_token_id", "forced_eos_token_id", "length_penalty",
    "max_length", "max_new_tokens", "min_length", "min_new_tokens", "min_p", "no_repeat_ngram_size",
    "num_beams", "num_return_sequences", "renormalize_logits", "repetition_penalty", "suppress_tokens",
    "temperature", "top_h", "top_k", "top_p", "typical_p",
};

constexpr std::string_view kHarmless[] = {
    // These describe the folder, its tokeniser or another task.
    "architectures", "author", "finetuning_task", "id2label", "label2id", "name_or_path", "num_labels",
    "pad_token_id", "prefix", "problem_type", "sep_token_id", "src_lang", "task_specific_params", "tgt_lang",
    "tokenizer_class", "transformers.js_config", "unk_token_id",
    // These are for Whisper's audio and timestamps, and for the heads of other tasks.
    "apply_spec_augment", "classifier_proj_size", "mask_feature_length", "mask_feature_min_masks",
    "mask_feature_prob", "mask_time_length", "mask_time_min_masks", "mask_time_prob", "max_source_positions",
    "median_filter_width", "num_mel_bins", "summary_activation", "summary_proj_to_labels", "summary_type",
    "summary_use_proj", "use_weighted_layer_sum",
    // A model's tensors, its rotary tables or its layer_types show what these have decided.
    "attention_bias", "max_window_layers", "mlp_bias", "original_max_position_embeddings", "use_sliding_window",
    // These are for training, or for the distillation that made DistilBART.
    "gradient_checkpointing", "init_std", "initializer_factor", "initializer_range", "replacing_rate",
    "save_step", "student_decoder_layers", "student_encoder_layers",
    // These choose how Transformers computes the same result, and what else it returns.
    "attn_implementation", "cache_config", "chunk_size_feed_forward", "compile_config",
    "continuous_batching_config", "disable_compile", "dtype", "low_memory", "max_cache_len",
    "output_attentions", "output_hidden_states", "output_logits", "output_past", "output_scores",
    "prefill_chunk_size", "pretraining_tp", "reorder_and_upcast_attn", "return_dict",
    "return_dict_in_generate", "return_legacy_cache", "tf_legacy_loss", "torch_dtype", "torchscript",
    "use_bfloat16", "use_cache", "xla_device",
    // These are for drafts that the model then checks.
    "assistant_confidence_threshold", "assistant_early_exit", "assistant_ensemble_weight",
    "assistant_lookbehind", "is_assistant", "max_matching_ngram_size", "num_assistant_tokens",
    "num_assistant_tokens_schedule", "prompt_lookup_num_tokens", "speculation_type", "target_lookbehind",
    "use_mtp",
    // Transformers ignores these in a family that does not read them. The model_type alone settles its form.
    "add_bias_logits", "add_cross_attention", "add_final_layer_norm", "cross_attention_hidden_size",
    "decoder_vocab_size", "do_blenderbot_90_layernorm", "eos_token_ids", "extra_layer_norm",
    "extra_pos_embeddings", "hidden_activation", "is_decoder", "is_llama_config", "layernorm_variant", "n_ctx",
    "n_positions", "normalize_before", "normalize_embedding", "rope_interleaved", "scale_decoder_outputs",
    "share_encoder_decoder_embeddings", "static_position_embeddings", "tie_word_embeddings", "use_mrope",
};
// clang-format on

bool IsAmong(std::span<const std::string_view> names, std::string_view name) {
    return std::ranges::find(names, name) != names.end();
}

// A name with a leading underscore is Transformers' own note on where the file came from.
bool IsHarmless(std::string_view name) {
    return name.starts_with('_') || name.ends_with("_version") || name.ends_with("layerdrop") ||
           name.ends_with("_pdrop") || name.find("dropout") != std::string_view::npos ||
           IsAmong(kHarmless, name);
}

bool IsSetting(std::string_view name) {
    return IsAmong(kUnderstoodSettings, name) ||
           std::ranges::any_of(kLackingSettings,
                               [&](const Lacking& lacking) { return lacking.name == name; });
}

void RefuseLacking(const JsonObject& fields, std::span<const Lacking> features) {
    for (const auto& [name, off] : features) {
        if (fields.Has(name) && !fields.Equals(name, off))
            fields.Refuse(name, MakeMessage("kbest lacks that, and takes only ", off));
    }
}

void RefuseUnknown(const JsonObject& fields) {
    for (const std::string& name : fields.UnreadNames()) {
        if (!IsSetting(name) && !IsHarmless(name))
            fields.Refuse(name,
                          "kbest does not know that field. Remove it if the result does not depend on it");
    }
}

}  // namespace

void RefuseOtherModelFields(const JsonObject& config) {
    RefuseLacking(config, kLackingInModel);
    RefuseUnknown(config);
}

void RefuseOtherSettings(const JsonObject& settings) {
    RefuseLacking(settings, kLackingSettings);
    RefuseUnknown(settings);
}

}  // namespace kbest::translate
