"""Random small configs of the families beyond the dense decoders, for record_steps.py."""

import random
from collections.abc import Callable
from typing import Any

Settings = dict[str, Any]


def decoder(rng: random.Random) -> Settings:
    heads = rng.choice([4, 8])
    return {
        "vocab_size": rng.choice([320, 1000, 6000]),
        "pad_token_id": 0,
        "hidden_size": heads * 128,
        "intermediate_size": rng.choice([768, 2048]),
        "num_hidden_layers": rng.choice([2, 3]),
        "num_attention_heads": heads,
        "num_key_value_heads": rng.choice([1, 2, heads]),
    }


def routing(rng: random.Random, count_key: str) -> Settings:
    return {count_key: rng.choice([8, 16]), "num_experts_per_tok": rng.choice([2, 4])}


def mixtral(rng: random.Random) -> Settings:
    extra: Any = rng.choice([{}, {}, {"sliding_window": 128}, {"router_jitter_noise": 0.01}])
    return decoder(rng) | routing(rng, "num_local_experts") | dict(extra)


def qwen3_moe(rng: random.Random) -> Settings:
    extra: Any = rng.choice([{}, {"mlp_only_layers": [0]}, {"decoder_sparse_step": 2}])
    own = {"moe_intermediate_size": 384, "norm_topk_prob": rng.random() < 0.7, "head_dim": 64}
    return decoder(rng) | routing(rng, "num_experts") | own | dict(extra)


def gpt_oss(rng: random.Random) -> Settings:
    return decoder(rng) | routing(rng, "num_local_experts")


def deepseek(rng: random.Random) -> Settings:
    config = decoder(rng) | routing(rng, "n_routed_experts")
    return config | {
        "num_key_value_heads": config["num_attention_heads"],
        "moe_intermediate_size": 256,
        "n_shared_experts": rng.choice([1, 2]),
        "first_k_dense_replace": rng.choice([0, 1]),
        "q_lora_rank": rng.choice([None, 384]),
        "kv_lora_rank": 256,
        "v_head_dim": rng.choice([128, 128, 192]),
        "n_group": 2,
        "topk_group": 1,
        "topk_method": rng.choice(["greedy", "group_limited_greedy"]),
    }


def qwen3_5_text(rng: random.Random) -> Settings:
    return decoder(rng) | {
        "head_dim": rng.choice([64, 256]),
        "num_hidden_layers": 3,
        "full_attention_interval": rng.choice([2, 3]),
        "linear_num_key_heads": 4,
        "linear_num_value_heads": rng.choice([4, 8]),
        "linear_value_head_dim": rng.choice([64, 128]),
    }


def qwen3_5_moe_text(rng: random.Random) -> Settings:
    own = {"moe_intermediate_size": 256, "shared_expert_intermediate_size": 384}
    return qwen3_5_text(rng) | routing(rng, "num_experts") | own


def gemma4_text(rng: random.Random) -> Settings:
    per_layer_inputs = {
        "hidden_size_per_layer_input": 128,
        "vocab_size_per_layer_input": 6000,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
    }
    experts = {
        "hidden_size_per_layer_input": 0,
        "enable_moe_block": True,
        "num_experts": 8,
        "top_k_experts": 2,
        "moe_intermediate_size": 256,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 2,
    }
    own = {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "sliding_window": rng.choice([128, 1024]),
        "head_dim": 128,
        "global_head_dim": rng.choice([256, 512]),
        "final_logit_softcapping": 30.0,
    }
    return decoder(rng) | own | rng.choice([per_layer_inputs, experts])


def nemotron_h(rng: random.Random) -> Settings:
    pattern = rng.choice(["ME*E", "M-M*", "*EM"])
    own = {
        "hybrid_override_pattern": pattern,
        "num_hidden_layers": len(pattern),
        "mamba_num_heads": 16,
        "n_groups": rng.choice([2, 8]),
        "ssm_state_size": rng.choice([16, 128]),
        "chunk_size": rng.choice([32, 128]),
        "moe_intermediate_size": 384,
        "moe_shared_expert_intermediate_size": 768,
        "moe_latent_size": rng.choice([None, None, 256]),
    }
    return decoder(rng) | routing(rng, "n_routed_experts") | own


def tower(depth_key: str, **own: Any) -> Settings:
    return {"hidden_size": 256, "intermediate_size": 384, depth_key: 2} | own


def wrapper(rng: random.Random, text: Settings, vision: Settings) -> Settings:
    tied = rng.random() < 0.5
    return {"text_config": text, "vision_config": vision, "tie_word_embeddings": tied}


def gemma3(rng: random.Random) -> Settings:
    text = decoder(rng) | {"sliding_window": 128, "sliding_window_pattern": 2}
    own = {"num_attention_heads": 4, "vision_use_head": rng.random() < 0.3}
    return wrapper(rng, text, tower("num_hidden_layers", **own))


def mistral3(rng: random.Random) -> Settings:
    text = decoder(rng) | {"model_type": rng.choice(["mistral", "ministral3"])}
    own = {"multimodal_projector_bias": rng.random() < 0.5}
    return wrapper(rng, text, tower("num_hidden_layers")) | own


def qwen2_vl(rng: random.Random) -> Settings:
    return decoder(rng) | {"vision_config": {"embed_dim": 256, "depth": 2, "hidden_size": 512}}


def qwen2_5_vl(rng: random.Random) -> Settings:
    return wrapper(rng, decoder(rng), tower("depth", out_hidden_size=512))


def qwen3_tower(text: Callable[[random.Random], Settings]) -> Callable[[random.Random], Settings]:
    vision = tower("depth", out_hidden_size=512, deepstack_visual_indexes=[0])
    return lambda rng: wrapper(rng, text(rng), vision)


def gemma4(rng: random.Random) -> Settings:
    config = wrapper(rng, gemma4_text(rng), tower("num_hidden_layers", position_embedding_size=64))
    audio = {"hidden_size": 128, "num_hidden_layers": 2}
    return config | {"audio_config": rng.choice([None, audio])}


def encoder(rng: random.Random, heads: list[str]) -> Settings:
    return {
        "architectures": [rng.choice(heads)],
        "hidden_size": 384,
        "num_attention_heads": 6,
        "intermediate_size": rng.choice([768, 1536]),
        "num_hidden_layers": rng.choice([2, 3]),
        "hidden_dropout_prob": rng.choice([0.0, 0.1]),
        "num_labels": rng.choice([3, 100]),
    }


def bert(rng: random.Random) -> Settings:
    heads = ["Model", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification"]
    return encoder(rng, ["Bert" + head for head in heads]) | {"vocab_size": 6000}


def vit(rng: random.Random) -> Settings:
    own = {"patch_size": rng.choice([16, 32]), "qkv_bias": rng.random() < 0.7}
    return encoder(rng, ["ViTModel", "ViTForImageClassification"]) | own


def t5(rng: random.Random) -> Settings:
    return {
        "architectures": ["T5ForConditionalGeneration"],
        "vocab_size": rng.choice([1000, 6000]),
        "d_model": 384,
        "d_ff": 1024,
        "num_heads": rng.choice([4, 8]),
        "num_layers": 2,
        "num_decoder_layers": rng.choice([2, 3]),
        "feed_forward_proj": rng.choice(["relu", "gated-gelu"]),
        "decoder_start_token_id": 0,
    }


CONFIGS: dict[str, Callable[[random.Random], Settings]] = {
    "mixtral": mixtral,
    "qwen3_moe": qwen3_moe,
    "gpt_oss": gpt_oss,
    "deepseek_v2": deepseek,
    "deepseek_v3": deepseek,
    "gemma3": gemma3,
    "mistral3": mistral3,
    "qwen2_vl": qwen2_vl,
    "qwen2_5_vl": qwen2_5_vl,
    "qwen3_vl": qwen3_tower(decoder),
    "qwen3_5": qwen3_tower(qwen3_5_text),
    "qwen3_5_moe": qwen3_tower(qwen3_5_moe_text),
    "gemma4": gemma4,
    "nemotron_h": nemotron_h,
    "bert": bert,
    "vit": vit,
    "t5": t5,
}
