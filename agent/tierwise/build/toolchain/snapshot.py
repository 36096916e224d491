"""What a memory snapshot holds. This file runs in Pyodide, under Node: see `snapshot.mjs`."""

import gc
import importlib
import io
import json
import re
import site
import sys
import zipfile
import zipimport
import zlib
from pathlib import Path
from typing import Any

PACKAGES = Path(site.getsitepackages()[0])
STDLIB = next(path for path in sys.path if path.endswith(".zip"))
# The licences are in the wheels and in the notices.
UNREAD = re.compile(r"\.dist-info/(RECORD|licenses/)")
GZIP = 31
_in_memory: set[str] = set()


def import_agent() -> None:
    importlib.invalidate_caches()
    importlib.import_module("tierwise.browser.entry")
    _answer_pyodide_in_advance()
    if "numpy.random" in sys.modules:
        raise RuntimeError("The agent imports numpy.random, whose seed every visit would share.")
    _in_memory.update(getattr(module, "__file__", "") for module in list(sys.modules.values()))
    # These caches list the files that exist now, and a restored Python has different files.
    sys.path_importer_cache.clear()
    zipimport._zip_directory_cache.clear()  # type: ignore[attr-defined]
    gc.collect()
    # These objects are never freed, so the garbage collector need not visit them again.
    gc.freeze()


def _answer_pyodide_in_advance() -> None:
    """Pyodide evaluates these as it starts. The browser would compile Python's parser for them."""
    base: Any = importlib.import_module("_pyodide._base")
    evaluate = base.eval_code
    answers = {
        source: evaluate(source)
        for source in (
            "{}",
            "import importlib; importlib",
            "import __main__; __main__.__dict__",
            "import builtins; builtins.__dict__",
        )
    }
    base.eval_code = lambda source, *more, **named: (
        answers.pop(source) if source in answers else evaluate(source, *more, **named)
    )


def pack(contents: str, *buffers: Any) -> bytes:
    """Returns the gzipped snapshot. It holds the length of a JSON table, that table, and then the
    parts whose sizes the table lists. The parts are `buffers`, and then the files that have not
    been imported."""
    paths = sorted(str(path) for path in PACKAGES.rglob("*") if path.is_file())
    paths = [path for path in paths if path not in _in_memory and not UNREAD.search(path)]
    parts = [*(buffer.to_bytes() for buffer in buffers), _rest_of_stdlib()]
    parts += [Path(path).read_bytes() for path in paths]
    table = json.loads(contents) | {"paths": [STDLIB, *paths], "sizes": list(map(len, parts))}
    text = json.dumps(table).encode()
    text += b" " * (-len(text) % 4)  # the memory is read as 32-bit words
    # Short deflate blocks suit the heap, which is stored in columns. A higher level is only slower.
    gzip = zlib.compressobj(level=7, wbits=GZIP, memLevel=6)
    return gzip.compress(b"".join([len(text).to_bytes(4, "little"), text, *parts])) + gzip.flush()


def _rest_of_stdlib() -> bytes:
    rest = io.BytesIO()
    with zipfile.ZipFile(STDLIB) as source, zipfile.ZipFile(rest, "w") as target:
        for entry in source.infolist():
            if f"{STDLIB}/{entry.filename}" not in _in_memory:
                target.writestr(entry, source.read(entry))
    return rest.getvalue()
