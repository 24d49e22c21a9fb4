"""Correct PyTorch programs, which between them use many kinds of operator at odd sizes."""

import argparse

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

PRECISIONS = (torch.float32, torch.bfloat16)


def randn(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True)


def use(*tensors: torch.Tensor) -> None:
    """Has kernels read all of each tensor, and runs its backward pass if it has one."""
    total = sum(tensor.abs().float().sum() for tensor in tensors)
    assert isinstance(total, torch.Tensor) and total.isfinite()
    if total.requires_grad:
        total.backward()


def layers() -> None:
    for dtype in PRECISIONS:
        for layout in (torch.contiguous_format, torch.channels_last):
            model = nn.Sequential(
                nn.Conv2d(3, 24, 3, padding=1),
                nn.BatchNorm2d(24),
                nn.ReLU(),
                nn.MaxPool2d(3, stride=2),
                nn.Conv2d(24, 24, 3, groups=24),
                nn.GroupNorm(3, 24),
                nn.ConvTranspose2d(24, 5, 3, stride=2),
                nn.InstanceNorm2d(5),
                nn.AdaptiveAvgPool2d(3),
                nn.Flatten(),
                nn.LayerNorm(45),
                nn.Dropout(0.1),
                nn.RMSNorm(45),
                nn.Linear(45, 11),
            ).to("cuda", dtype, memory_format=layout)
            scores = model(randn(7, 3, 37, 29, dtype=dtype).contiguous(memory_format=layout))
            use(functional.cross_entropy(scores, torch.arange(7, device="cuda")))
            use(*(parameter.grad for parameter in model.parameters()))


def attention() -> None:
    for backend in (SDPBackend.MATH, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION):
        for length, causal in ((128, False), (77, True)):
            inputs = [randn(3, 5, length, 64, dtype=torch.bfloat16) for _ in range(3)]
            with sdpa_kernel(backend):
                use(functional.scaled_dot_product_attention(*inputs, is_causal=causal))
            use(*(tensor.grad for tensor in inputs))
    for dtype in PRECISIONS:
        layer = nn.TransformerEncoderLayer(128, 2, 200, batch_first=True).to("cuda", dtype)
        use(layer(randn(3, 51, 128, dtype=dtype)))


def selections() -> None:
    for count in (5, 1001, 100_003):
        for dtype in (torch.uint8, torch.int16, torch.int64, torch.bfloat16, torch.float64):
            values = torch.randint(100, (count,), device="cuda").to(dtype)
            use(*values.sort(), *values.topk(3), values.nonzero(), values[values > 50])
            use(*values.unique(return_inverse=True, return_counts=True))
            use(values.cumsum(0), values.argmax(), values.flip(0), torch.cat([values, values[1:]]))


def indexing() -> None:
    for dtype in PRECISIONS:
        table = randn(301, 33, dtype=dtype)
        for count in (7, 5003):
            rows = torch.randint(301, (count,), device="cuda")
            updates = randn(count, 33, dtype=dtype)
            places = rows[:, None].expand(-1, 33)
            use(table[rows], table.index_select(0, rows), table.gather(0, places))
            use(table.index_add(0, rows, updates), table.scatter_add(0, places, updates))
            use(table.index_put((rows,), updates, accumulate=True), rows.bincount())
            use(functional.embedding(rows, table), functional.embedding_bag(rows[None], table))
        use(table.grad)


def numerics() -> None:
    for size in (17, 105):
        signal = randn(3, size, size)
        use(torch.fft.irfft(torch.fft.rfft(signal), size), torch.fft.fft2(signal))
        for matrix in (signal.detach(), signal.detach()[0]):
            positive = matrix @ matrix.mT + torch.eye(size, device="cuda")
            use(torch.linalg.cholesky(positive), torch.linalg.solve(positive, matrix))
            use(torch.linalg.inv(positive), *torch.linalg.eigh(positive))
            use(*torch.linalg.qr(matrix), *torch.linalg.svd(matrix))


def optimizers() -> None:
    for optimizer in (torch.optim.SGD, torch.optim.AdamW):
        for how in ("foreach", "fused"):
            for dtype in PRECISIONS:
                weights = [randn(count, dtype=dtype) for count in (1, 33, 70_001)]
                steps = optimizer(weights, lr=0.01, weight_decay=0.1, **{how: True})
                for _ in range(2):
                    steps.zero_grad()
                    use(*weights)
                    nn.utils.clip_grad_norm_(weights, 1.0)
                    steps.step()


def streams() -> None:
    """Batches are staged in pinned memory, loaded on one stream and used on another."""
    loader, main = torch.cuda.Stream(), torch.cuda.current_stream()
    results = []
    for step in range(20):
        with torch.cuda.stream(loader):
            batch = torch.full((10_001 + step,), 2.0).pin_memory().cuda(non_blocking=True)
        main.wait_stream(loader)
        batch.record_stream(main)
        torch.cuda._sleep(2_000_000)
        results.append(batch.sum().to("cpu", non_blocking=True))
        del batch
    torch.cuda.synchronize()
    assert [float(result) for result in results] == [2 * (10_001 + step) for step in range(20)]


def compiled() -> None:
    def block(inputs: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(functional.gelu(inputs @ weights), (37,)).softmax(dim=0)

    inputs, weights = randn(101, 53), randn(53, 37)
    found = torch.compile(block, options={"compile_threads": 1})(inputs, weights)
    torch.testing.assert_close(found, block(inputs, weights), atol=1e-4, rtol=1e-3)
    use(found)
    use(inputs.grad, weights.grad)


CASES = {
    case.__name__: case
    for case in (layers, attention, selections, indexing, numerics, optimizers, streams, compiled)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    case = CASES[parser.parse_args().case]
    torch.manual_seed(0)
    case()
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()
