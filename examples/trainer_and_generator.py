"""Reinforcement learning on a card that cannot hold both the trainer and the generator.

They take turns to sleep. Addresses never change, so the generator's graph is captured only once.
"""

import gc
from typing import Any

import torch
from torch import nn

import strata_alloc.torch
from strata_alloc import sleep, tag, wake

VOCABULARY, WIDTH, HEADS, LAYERS = 4096, 1024, 8, 4
ROLLOUTS, LENGTH, BEST, ROUNDS = 1024, 128, 16, 3
CARD_BYTES = 3 << 30  # The generator needs over 2 GiB, and the trainer over 1.


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Any, positions: Any, cache: Any) -> Any:
        q, k, v = self.qkv(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if cache is not None:
            k, v = cache[0].index_copy_(2, positions, k), cache[1].index_copy_(2, positions, v)
        future = torch.arange(k.shape[2], device=x.device) > positions[:, None]
        scores = (q @ k.mT / q.shape[3] ** 0.5).masked_fill(future, -torch.inf)
        x = x + self.out((scores.softmax(3) @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens: Any, positions: Any, caches: Any = (None,) * LAYERS) -> Any:
        x = self.words(tokens) + self.places(positions)
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(x, positions, cache)
        return self.head(x)


class Trainer:
    @tag("trainer")
    def __init__(self) -> None:
        self.model = Model().cuda()
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-4, fused=True)

    @tag("trainer")  # Adam makes its state in its first step.
    def learn(self, rollouts: Any) -> None:
        """Imitates the rollouts that have the most even tokens."""
        best = rollouts[(rollouts % 2).sum(1).argsort(stable=True)[:BEST]].cuda()
        logits = self.model(best[:, :-1], torch.arange(LENGTH - 1, device=best.device))
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), best[:, 1:].flatten())
        with torch.autograd.set_multithreading_enabled(False):  # A tag covers one thread.
            loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()


class Generator:
    def __init__(self) -> None:
        with tag("weights"):
            self.model = Model().bfloat16().requires_grad_(False).cuda()
        with tag("cache"), torch.device("cuda"):
            shape = LAYERS, 2, ROLLOUTS, HEADS, LENGTH, WIDTH // HEADS
            self.cache = torch.zeros(shape, dtype=torch.bfloat16)
            self.tokens = torch.zeros(ROLLOUTS, LENGTH, dtype=torch.long)
            self.position = torch.zeros(1, dtype=torch.long)
        self.add_token()  # The libraries start outside the capture.
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()), tag("cache"):
            self.add_token()

    def add_token(self) -> None:
        latest = self.tokens.index_select(1, self.position)
        odds = self.model(latest, self.position, self.cache).float().softmax(2)
        drawn = (odds / torch.empty_like(odds).exponential_()).argmax(2)
        self.tokens.index_copy_(1, self.position.add_(1), drawn)

    def generate(self) -> Any:
        for dropped in (self.cache, self.tokens, self.position):
            dropped.zero_()
        for _ in range(LENGTH - 1):
            self.graph.replay()
        return self.tokens.cpu()


def run(take_turns: bool) -> Any:
    """The tokens of every round."""
    torch.manual_seed(0)
    trainer, generator, rounds = Trainer(), Generator(), []
    for _ in range(ROUNDS):
        # The generator's weights have a tag of their own, because they fit beside the trainer.
        wake("weights")
        generator.model.load_state_dict(trainer.model.state_dict())
        if take_turns:
            sleep("trainer")
            wake("cache")
        rounds.append(generator.generate())
        if take_turns:
            sleep("cache", keep=False)
            sleep("weights", keep=False)
            wake("trainer", keep_host_copy=True)
        trainer.learn(rounds[-1])
    return torch.stack(rounds)


def free_bytes() -> int:
    gc.collect()
    torch.cuda.empty_cache()
    return int(torch.cuda.mem_get_info()[0])


def main() -> None:
    strata_alloc.torch.install()
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    expected = run(take_turns=False)

    ballast = torch.empty(free_bytes() - CARD_BYTES, dtype=torch.uint8, device="cuda")
    try:
        run(take_turns=False)
        print("both awake: they fit")
    except torch.OutOfMemoryError:
        print("both awake: out of memory")

    print(f"free: {free_bytes() >> 20} MiB, beside {ballast.numel() >> 20} MiB of ballast")
    same = torch.equal(run(take_turns=True), expected)
    print("taking turns:", "the same tokens" if same else "other tokens")


if __name__ == "__main__":
    main()
