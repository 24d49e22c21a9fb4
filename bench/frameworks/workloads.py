"""PyTorch programs with random weights. Each repeats one fixed series of steps.

Each imports its own library of models, which takes seconds.
"""

import random
from collections.abc import Iterable
from typing import Any

import torch

from .lengths import CONTEXT, padded_lengths


def varying(count: int, least: int, most: int) -> list[int]:
    generator = random.Random(0)
    return [generator.randint(least, most) for _ in range(count)]


def mixed_precision() -> Any:
    return torch.autocast("cuda", torch.bfloat16)


class Workload:
    """Made with the GPU as the default device."""

    batch: int  # The usual one.
    sizes: list[int]  # One for each step.

    def step(self, batch: int, size: int) -> Any:
        """Queues one step, and returns a tensor that depends on its result."""
        raise NotImplementedError

    def state(self) -> Iterable[Any]:
        """The tensors that the steps have changed."""
        return ()


class Training(Workload):
    def __init__(self, model: Any) -> None:
        self.model = model
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def loss(self, batch: int, size: int) -> Any:
        raise NotImplementedError

    def step(self, batch: int, size: int) -> Any:
        self.optimizer.zero_grad()
        loss = self.loss(batch, size)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def state(self) -> Iterable[Any]:
        return list(self.model.state_dict().values())


class ResNet(Training):
    batch = 64

    def __init__(self) -> None:
        import torchvision

        super().__init__(torchvision.models.resnet50())
        self.sizes = [224] * 8

    def loss(self, batch: int, size: int) -> Any:
        images = torch.randn(batch, 3, size, size, device="cuda")
        labels = torch.randint(1000, (batch,), device="cuda")
        with mixed_precision():
            return torch.nn.functional.cross_entropy(self.model(images), labels)


class LanguageModel(Training):
    def loss(self, batch: int, size: int) -> Any:
        tokens = torch.randint(self.model.config.vocab_size, (batch, size), device="cuda")
        with mixed_precision():
            return self.model(tokens, labels=tokens).loss


class Gpt2(LanguageModel):
    batch = 8

    def __init__(self) -> None:
        import transformers

        super().__init__(transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)))
        self.sizes = varying(10, 64, 1024)


class Llama(LanguageModel):
    batch = 4

    def __init__(self) -> None:
        import transformers

        config = transformers.LlamaConfig(
            hidden_size=2048,
            intermediate_size=5632,
            num_hidden_layers=8,
            num_attention_heads=16,
            use_cache=False,
        )
        super().__init__(transformers.LlamaForCausalLM(config))
        self.sizes = varying(10, 128, 1024)


class LongTailed(Training):
    """A decoder of six layers, which needs no library of models."""

    batch = 8
    WIDTH, HEADS, VOCABULARY = 768, 12, 16384

    def __init__(self) -> None:
        nn, width = torch.nn, self.WIDTH

        def normed(*modules: Any) -> Any:
            return nn.Sequential(nn.LayerNorm(width), *modules)

        def layer() -> Any:
            mlp = normed(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
            return nn.ModuleList(
                [normed(nn.Linear(width, 3 * width)), nn.Linear(width, width), mlp]
            )

        parts = {
            "words": nn.Embedding(self.VOCABULARY, width),
            "places": nn.Embedding(CONTEXT, width),
            "layers": nn.ModuleList(layer() for _ in range(6)),
            "head": normed(nn.Linear(width, self.VOCABULARY)),
        }
        super().__init__(nn.ModuleDict(parts))
        self.sizes = padded_lengths(150, self.batch)

    def loss(self, batch: int, size: int) -> Any:
        model, functional = self.model, torch.nn.functional
        tokens = torch.randint(self.VOCABULARY, (batch, size + 1), device="cuda")
        attention = torch.nn.attention  # cuDNN's would compile a kernel for each length.
        with mixed_precision(), attention.sdpa_kernel(attention.SDPBackend.FLASH_ATTENTION):
            x = model.words(tokens[:, :-1]) + model.places.weight[:size]
            for project, merge, mlp in model.layers:
                heads = project(x).view(batch, size, 3, self.HEADS, -1).transpose(1, 3).unbind(2)
                mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
                x = x + merge(mixed.transpose(1, 2).reshape(x.shape))
                x = x + mlp(x)
            return functional.cross_entropy(model.head(x).flatten(0, 1), tokens[:, 1:].flatten())


class GraphNetwork(Training):
    batch = 64  # Graphs, each with `size` nodes and ten times as many edges.

    def __init__(self) -> None:
        import torch_geometric.nn

        super().__init__(torch_geometric.nn.GAT(128, 256, num_layers=3, out_channels=16, heads=4))
        self.sizes = varying(16, 100, 1500)

    def loss(self, batch: int, size: int) -> Any:
        first_nodes = torch.arange(batch, device="cuda")[:, None] * size
        edges = torch.randint(size, (2, batch, 10 * size), device="cuda") + first_nodes
        features = torch.randn(batch * size, 128, device="cuda")
        labels = torch.randint(16, (batch * size,), device="cuda")
        return torch.nn.functional.cross_entropy(self.model(features, edges.flatten(1)), labels)


class FourStreams(Workload):
    """A server that gives each request to the next of four streams, and never waits for one."""

    batch = 128  # The most images in a request. `size` is a number of quarters of that.

    def __init__(self) -> None:
        import torchvision

        self.model = torchvision.models.resnet50().eval().to(torch.bfloat16)
        self.streams = [torch.cuda.Stream() for _ in range(4)]
        self.sizes = varying(32, 1, 4)
        torch.cuda.synchronize()

    def step(self, batch: int, size: int) -> Any:
        self.streams.append(self.streams.pop(0))
        with torch.cuda.stream(self.streams[0]), torch.inference_mode():
            shape = (max(1, batch * size // 4), 3, 224, 224)
            return self.model(torch.randn(shape, device="cuda", dtype=torch.bfloat16))


WORKLOADS: dict[str, type[Workload]] = {
    "resnet50": ResNet,
    "gpt2_varlen": Gpt2,
    "llama": Llama,
    "long_tailed": LongTailed,
    "gat_varsize": GraphNetwork,
    "four_streams": FourStreams,
}
