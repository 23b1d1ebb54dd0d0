"""What the readers of both sources share: the providers, and a line's shape."""

import json
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Decimal

# Rates are keyed as in a policy's price.
Rates = dict[str, Decimal]
Row = dict[str, object]


@dataclass
class Seller:
    """A provider, with its names in Quorate, in genai-prices and in LiteLLM."""

    name: str
    genai: str
    litellm: str
    hosts: str


# The columns for LiteLLM and for hosts are lists, separated by spaces.
SELLERS = [
    Seller("openai", "openai", "openai", "api.openai.com *.api.openai.com"),
    Seller("anthropic", "anthropic", "anthropic", "api.anthropic.com"),
    Seller("gemini", "google", "gemini", "generativelanguage.googleapis.com"),
    Seller(
        "azure",
        "azure",
        "azure azure_ai",
        "*.openai.azure.com *.cognitiveservices.azure.com *.services.ai.azure.com",
    ),
    Seller(
        "bedrock",
        "aws",
        "bedrock bedrock_converse bedrock_mantle",
        "bedrock-runtime.*.amazonaws.com bedrock-mantle.*.api.aws",
    ),
    Seller("mistral", "mistral", "mistral", "api.mistral.ai"),
    Seller("groq", "groq", "groq", "api.groq.com"),
    Seller("openrouter", "openrouter", "openrouter", "openrouter.ai *.openrouter.ai"),
    Seller("arcee", "arcee", "", "api.arcee.ai"),
    Seller("avian", "avian", "", "api.avian.io"),
    Seller("baseten", "baseten", "baseten", "inference.baseten.co"),
    Seller("cerebras", "cerebras", "cerebras", "api.cerebras.ai"),
    Seller("cloudflare", "cloudflare", "cloudflare", "api.cloudflare.com"),
    Seller("cohere", "cohere", "cohere cohere_chat", "api.cohere.ai api.cohere.com"),
    Seller("deepinfra", "", "deepinfra", "api.deepinfra.com"),
    Seller("deepseek", "deepseek", "deepseek", "api.deepseek.com"),
    Seller("fireworks", "fireworks", "fireworks_ai", "api.fireworks.ai"),
    Seller("jina", "", "jina_ai", "api.jina.ai"),
    Seller("meta", "meta", "", "api.meta.ai"),
    Seller("minimax", "minimax", "minimax", "api.minimax.io api.minimaxi.com"),
    Seller("moonshot", "moonshotai", "moonshot", "api.moonshot.ai api.moonshot.cn"),
    Seller("novita", "novita", "novita", "api.novita.ai"),
    Seller("ovhcloud", "ovhcloud", "ovhcloud", "oai.endpoints.kepler.ai.cloud.ovh.net"),
    Seller("perplexity", "perplexity", "perplexity", "api.perplexity.ai"),
    Seller("together", "together", "together_ai", "api.together.xyz api.together.ai"),
    Seller("voyage", "voyageai", "voyage", "api.voyageai.com"),
    Seller("xai", "x-ai", "xai", "api.x.ai"),
    Seller("zai", "zai", "zai", "api.z.ai"),
    Seller("zhipu", "zhipuai", "", "open.bigmodel.cn"),
]


@dataclass
class Model:
    """One line of the catalog. Empty fields are left out of it."""

    provider: str
    model: str
    source: str = ""
    names: list[str] = field(default_factory=list)
    except_names: list[str] = field(default_factory=list)
    context: int = 0
    max_output: int = 0
    prices: list[Row] = field(default_factory=list)
    rates: Row = field(default_factory=dict)

    def line(self) -> str:
        return encode({key: value for key, value in vars(self).items() if value})

    def has(self, key: str) -> bool:
        """Report whether any price of the model names this rate."""
        return any(key in row for row in self.prices)


def with_cached_media(rates: Rates) -> Rates:
    """Say that a model without a cache discount has none for audio or images."""
    if "cached_input" in rates:
        return rates
    media = [key for key in ("input_audio", "input_image") if key in rates]
    return {"cached_" + key: rates[key] for key in media} | rates


def encode(value: object) -> str:
    """Return compact JSON in which a Decimal is rounded up to a nano-dollar."""
    if isinstance(value, Decimal):
        nanos = value.quantize(Decimal("1e-9"), ROUND_CEILING)
        return format(nanos.normalize(), "f")
    if isinstance(value, dict):
        fields = (f"{json.dumps(key)}:{encode(item)}" for key, item in value.items())
        return "{" + ",".join(fields) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(encode, value)) + "]"
    return json.dumps(value)
