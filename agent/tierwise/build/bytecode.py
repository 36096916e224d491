"""Turns an archive's sources into bytecode. This file runs in Pyodide, under Node."""

import importlib.util
import marshal
import zipfile

# Tests, stubs and what only a C compiler reads.
UNUSED_SUFFIXES = (".pyi", ".pxd", ".pyx", ".h", ".c", ".a", ".f90", ".f")
# A header that says "unchecked hash": there is no source to compare with.
HEADER = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


def compile_archive(source_path: str, target_path: str) -> None:
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(target_path, "w") as target:
        for name in sorted(source.namelist()):
            if name.endswith(("/", *UNUSED_SUFFIXES)) or "/tests/" in name:
                continue
            content = source.read(name)
            if name.endswith(".py"):
                code = compile(content, name, "exec", dont_inherit=True)
                name, content = f"{name}c", HEADER + marshal.dumps(code)
            target.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
