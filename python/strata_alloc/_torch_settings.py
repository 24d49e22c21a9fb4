"""The settings of PyTorch's allocator, and of tools built on it, that Strata cannot honour."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any

_FRACTION = "per_process_memory_fraction"
_HONOURED = {_FRACTION, "throw_on_cudamalloc_oom", "graph_capture_record_stream_reuse"}
_REGISTER_ALL = (
    "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK",
    "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK",
)
_reported: set[str] = set()


def _parse(text: str) -> dict[str, str]:
    """A value in brackets is a list, with commas and colons of its own."""
    return dict(re.findall(r"(\w+):(\[.*?\]|[^,]*)", re.sub(r"\s", "", text)))


def _from_environment() -> str:
    return os.environ.get("PYTORCH_CUDA_ALLOC_CONF", os.environ.get("PYTORCH_ALLOC_CONF", ""))


def _preloads_memory_saver() -> bool:
    return "torch_memory_saver" in os.environ.get("LD_PRELOAD", "")


def _ignored(text: str) -> list[str]:
    """One sentence about the settings in `text` that have no effect, unless it has been said."""
    names = [name for name in _parse(text) if name not in _HONOURED | _reported]
    _reported.update(names)
    if not names:
        return []
    return [
        f"These settings of PyTorch's allocator have no effect with Strata: {', '.join(names)}."
    ]


def reason_to_stand_aside() -> str | None:
    """Why a script that did not ask for Strata needs PyTorch's own allocator, if it does."""
    if _preloads_memory_saver():
        return "torch_memory_saver's preload mode needs it."
    if (backend := _parse(_from_environment()).get("backend", "native")) != "native":
        return f"Its settings ask for the backend {backend}."
    return None


def _check_environment(report: Callable[[str], None]) -> None:
    for caveat in _ignored(_from_environment()):
        report(caveat)
    for name in _REGISTER_ALL:
        # NCCL would keep addresses whose pages change. PyTorch does this for expandable segments.
        if os.environ.get(name, "").lower() in ("1", "y", "t", "yes", "true"):
            os.environ[name] = "0"
            report(f"Strata has switched off {name}. Use register_mem_pool() instead.")


def adapt(torch: Any, report: Callable[[str], None]) -> None:
    """Reports each thing that will not work, now or when it is asked for."""
    apply = torch._C._accelerator_setAllocatorSettings

    @functools.wraps(apply)
    def apply_and_report(text: str) -> None:
        apply(text)
        # Until CUDA starts there is no need, since the plug-in reads the fraction then.
        if (fraction := _parse(text).get(_FRACTION)) and torch.cuda.is_initialized():
            for device in range(torch.cuda.device_count()):
                torch.cuda.set_per_process_memory_fraction(float(fraction), device)
        for caveat in _ignored(text):
            report(caveat)

    torch._C._accelerator_setAllocatorSettings = apply_and_report
    # PyTorch reads its variables only as it starts CUDA, and scripts set them after the import.
    torch.cuda._lazy_call(lambda: _check_environment(report))
    _check_environment(report)
    if _preloads_memory_saver():
        report(
            "torch_memory_saver's preload mode frees nothing with Strata, whose tensors do not "
            'come from cudaMalloc. Set its hook_mode to "torch".'
        )
