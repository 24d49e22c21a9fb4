"""What a release promises to keep, read from a build. Run it to rewrite the lists beside it."""

import ast
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("STRATA_TEST_BUILD_DIR", ROOT / "build")).resolve()
FLAGS_LIBRARY = BUILD / "flags/gflags/libstrata_flags.a"

# Inline functions, templates and type information. Which of them a compiler emits varies with its
# version and its options, and a program that needs one has its own copy.
VAGUE_LINKAGE = "WVu"
PUBLIC_CPP_NAME = re.compile(r"[\w *&]*strata::(?!detail::)")
SHORTER_NAMES = {
    "std::basic_string_view<char, std::char_traits<char>>": "std::string_view",
    "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>": "std::string",
}
DEFAULT_ARGUMENT = re.compile(r", std::(allocator|default_delete)<[\w:]+>")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def defined_symbols(library: Path, which: str) -> Iterator[tuple[str, str]]:
    """The kind and the name of each, spelt the same by every version of nm."""
    for line in output_of("nm", which, "--defined-only", "--demangle", library).splitlines():
        _, kind, name = line.split(maxsplit=2)
        name = re.sub(r" (?=>)", "", name)
        for long, short in SHORTER_NAMES.items():
            name = name.replace(long, short)
        yield kind, DEFAULT_ARGUMENT.sub("", name)


def exports(library: Path) -> set[str]:
    return {
        name
        for kind, name in defined_symbols(library, "--dynamic")
        if kind not in VAGUE_LINKAGE or not PUBLIC_CPP_NAME.match(name)
    }


def flags_library_symbols() -> set[str]:
    """It is an object file, so these are the names that could clash with an application's."""
    symbols = defined_symbols(FLAGS_LIBRARY, "--extern-only")
    return {name for kind, name in symbols if kind not in VAGUE_LINKAGE}


def headers() -> set[str]:
    paths = (path.relative_to(ROOT / "include") for path in ROOT.glob("include/**/*.h"))
    return {str(path) for path in paths if "detail" not in path.parts}


def help_of(*words: str) -> str:
    return output_of(BUILD / "strata", *words)


def commands() -> list[str]:
    return re.findall(r"^  (\w+)  ", help_of("--help"), re.MULTILINE)


def flags_in(help_text: str) -> list[str]:
    return re.findall(r"^ {2,12}(--?\w+)", help_text, re.MULTILINE)


def flags() -> set[str]:
    found = set(flags_in(help_of("help", "flags")))
    for command in commands():
        own = flags_in(help_of(command, "--help"))
        found |= {f"strata {command}", *(f"strata {command} {flag}" for flag in own)}
    return found


def python_definitions(scope: str, body: list[ast.stmt]) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            for part in ast.walk(node.args):
                if isinstance(part, ast.arg):
                    part.annotation = None
            yield f"{scope}.{node.name}({ast.unparse(node.args)})"
        elif isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            yield f"{scope}.{node.name}"
            yield from python_definitions(f"{scope}.{node.name}", node.body)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            if name == "__all__" and node.value is not None:
                yield from (f"{scope}.{entry}" for entry in ast.literal_eval(node.value))
            elif not name.startswith("_"):
                yield f"{scope}.{name}"


def python_names() -> set[str]:
    """Read from the source, since a framework's module cannot be imported without it."""
    package = ROOT / "python/strata_alloc"
    found: set[str] = set()
    for path in [package / "__init__.py", *package.glob("[!_]*.py")]:
        module = f"{package.name}.{path.stem}".removesuffix(".__init__")
        found |= {module, *python_definitions(module, ast.parse(path.read_text("utf-8")).body)}
    # What the package takes from a private module is listed with its arguments and fields too.
    for path in package.glob("_[!_]*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if f"{package.name}.{getattr(node, 'name', '')}" in found:
                found |= set(python_definitions(package.name, [node]))
    return found - {name.partition("(")[0] for name in found if "(" in name}


LISTS: dict[str, Callable[[], set[str]]] = {
    "libstrata": lambda: exports(BUILD / "libstrata.so"),
    "libstrata_preload": lambda: exports(BUILD / "libstrata_preload.so"),
    "libstrata_flags": flags_library_symbols,
    "headers": headers,
    "flags": flags,
    "python": python_names,
}


def is_built(name: str) -> bool:
    return name != "libstrata_flags" or FLAGS_LIBRARY.exists()


def listed(name: str) -> set[str]:
    lines = (HERE / f"{name}.txt").read_text("utf-8").splitlines()
    return {line for line in lines if not line.startswith("#")}


if __name__ == "__main__":
    for list_name in filter(is_built, LISTS):
        entries = ["# Written by `ninja -C build update-surface`.", *sorted(LISTS[list_name]())]
        (HERE / f"{list_name}.txt").write_text("\n".join(entries) + "\n", "utf-8")
