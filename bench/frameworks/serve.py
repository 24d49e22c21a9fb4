"""A contender's process: it makes a job, and calls the job's methods until its pipe closes."""

import contextlib
import gc
import importlib
import importlib.util
import site
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .contenders import Contender


def load(framework: str, contender: Contender) -> Any:
    """The framework's module, on the contender's allocator."""
    if contender.strata == "run":
        # Python runs the start-up hook of an installed package, but not of one on PYTHONPATH.
        package = importlib.util.find_spec("strata_alloc")
        if package and package.origin:
            site.addsitedir(str(Path(package.origin).parent.parent))
    module = importlib.import_module(framework)
    if contender.strata == "install":
        importlib.import_module(f"strata_alloc.{framework}").install()
    if framework == "torch":
        backend = module.cuda.get_allocator_backend()
        if backend != ("strata" if contender.strata else "native"):
            raise RuntimeError(f"PyTorch's allocator is {backend}")
    return module


def serve(pipe: Connection) -> None:
    try:
        contender, make_job, framework = pipe.recv()
        job = make_job(load(framework, contender))
        gc.freeze()  # Collections need not walk the frameworks' modules.
        answer = None
        while True:
            try:
                pipe.send((None, answer))
                method, *arguments = pipe.recv()
            except (EOFError, ConnectionError):
                return
            answer = getattr(job, method)(*arguments)
    except Exception:
        with contextlib.suppress(ConnectionError):
            pipe.send((traceback.format_exc(), None))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
