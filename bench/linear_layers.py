"""The dimensions of public transformers' linear layers, from their published configurations."""

from typing import NamedTuple


class Transformer(NamedTuple):
    hidden_size: int
    intermediate_size: int
    head_count: int
    kv_head_count: int
    head_size: int
    vocabulary_size: int = 0
    is_gated: bool = True

    def get_weight_shapes(self, rank_count: int) -> list[tuple[int, int]]:
        """N x K of one rank's linear layers under tensor parallelism."""
        head_count, kv_head_count, shard_size = (
            -(-self.head_count // rank_count),
            -(-self.kv_head_count // rank_count),
            self.intermediate_size // rank_count,
        )
        layers = [
            ((head_count + 2 * kv_head_count) * self.head_size, self.hidden_size),
            (self.hidden_size, head_count * self.head_size),
            (shard_size * (2 if self.is_gated else 1), self.hidden_size),
            (self.hidden_size, shard_size),
        ]
        return [*layers, (-(-self.vocabulary_size // rank_count), self.hidden_size)] if self.vocabulary_size else layers


TRANSFORMERS = {
    "Llama 2 7B": Transformer(4096, 11008, 32, 32, 128, 32000),
    "Llama 2 13B": Transformer(5120, 13824, 40, 40, 128, 32000),
    "Llama 3.2 1B": Transformer(2048, 8192, 32, 8, 64, 128256),
    "Llama 3.2 3B": Transformer(3072, 8192, 24, 8, 128, 128256),
    "Llama 3.1 70B": Transformer(8192, 28672, 64, 8, 128, 128256),
    "Llama 3.1 405B": Transformer(16384, 53248, 128, 8, 128),
    "Qwen2.5 0.5B": Transformer(896, 4864, 14, 2, 64, 151936),
    "Qwen2.5 7B": Transformer(3584, 18944, 28, 4, 128, 152064),
    "Qwen2.5 72B": Transformer(8192, 29568, 64, 8, 128),
    "Qwen3 32B": Transformer(5120, 25600, 64, 8, 128, 151936),
    "Gemma 2 9B": Transformer(3584, 14336, 16, 8, 256, 256000),
    "Gemma 3 27B": Transformer(5376, 21504, 32, 16, 128),
    "Phi-3 mini": Transformer(3072, 8192, 32, 32, 96, 32064),
    "Mistral Small 3": Transformer(5120, 32768, 32, 8, 128, 131072),
    "Falcon 7B": Transformer(4544, 18176, 71, 1, 64, 65024, is_gated=False),
    "GPT-2 XL": Transformer(1600, 6400, 25, 25, 64, 50257, is_gated=False),
    "Whisper large": Transformer(1280, 5120, 20, 20, 64, 51866, is_gated=False),
    "ViT-B": Transformer(768, 3072, 12, 12, 64, is_gated=False),
    "SigLIP 400M": Transformer(1152, 4304, 16, 16, 72, is_gated=False),
    "Qwen3 4B": Transformer(2560, 9728, 32, 8, 128, 151936),
    "Gemma 3 1B": Transformer(1152, 6912, 4, 1, 256, 262144),
    "Phi-4": Transformer(5120, 17920, 40, 10, 128, 100352),
    "GLM-4 9B": Transformer(4096, 13696, 32, 2, 128, 151552),
    "Command R+": Transformer(12288, 33792, 96, 8, 128),
    "StarCoder2 7B": Transformer(4608, 18432, 36, 4, 128, 49152, is_gated=False),
    "Qwen2.5-VL's ViT": Transformer(1280, 3420, 16, 16, 80),
    "Wan 2.1 1.3B": Transformer(1536, 8960, 12, 12, 128, is_gated=False),
    "FLUX.1": Transformer(3072, 12288, 24, 24, 128, is_gated=False),
}

# Experts on one rank, hidden size, and an expert's intermediate size.
MOE_MODELS = {
    "Mixtral 8x7B": (8, 4096, 14336),
    "DeepSeek-V2 Lite": (64, 2048, 1408),
    "DeepSeek-V3": (16, 7168, 2048),
    "Qwen3 30B-A3B": (128, 2048, 768),
    "Qwen3 235B-A22B": (32, 4096, 1536),
    "GLM-4.5": (20, 5120, 1536),
}
