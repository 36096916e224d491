"""A release without a script leaves out the code that the agent cannot reach."""

import re
import subprocess

import pytest
import wasmtime

from tierwise.assets import WEB
from tierwise.build.toolchain.python_files import _agent_sources

MODULE = """(module
  (import "host" "one" (func $one (result i32)))
  (table funcref (elem $in_table))
  (func $deep (result i32) (call $one))
  (func $called (result i32) (return_call $deep))
  (func $in_table (result i32) (i32.const 40))
  (func $unwanted (export "unwanted") (result i32) (i32.add (call $its_own) (i32.const 1234567)))
  (func $its_own (result i32) (i32.const 7654321))
  (func (export "wanted") (result i32)
    (i32.add (call $called) (call_indirect (result i32) (i32.const 0)))))"""
PRUNE = f"""
import {{ readFileSync }} from "node:fs";
import {{ pruned }} from "{(WEB / "tools/prune.mjs").as_uri()}";
process.stdout.write(pruned(readFileSync(0), (name) => name === "wanted"));
"""


def test_pruning_keeps_all_that_a_wanted_export_can_reach_and_no_more():
    whole, command = bytes(wasmtime.wat2wasm(MODULE)), ["node", "--input-type=module", "-e", PRUNE]
    pruned = subprocess.run(command, input=whole, capture_output=True, check=True).stdout
    store = wasmtime.Store()
    one = wasmtime.Func(store, wasmtime.FuncType([], [wasmtime.ValType.i32()]), lambda: 1)
    exports = wasmtime.Instance(store, wasmtime.Module(store.engine, pruned), [one]).exports(store)
    assert exports["wanted"](store) == 41
    with pytest.raises(KeyError):
        exports["unwanted"]
    for constant in (b"\x87\xad\xcb", b"\xb1\x97\xd3"):
        assert constant in whole and constant not in pruned


def test_the_agent_calls_nothing_that_needs_lapack():
    needs_lapack = re.compile(r"linalg\b(?!\.(norm|matrix_power)\()|np\.(polyfit|roots)\b")
    sources = _agent_sources().items()
    assert not [name for name, path in sources if needs_lapack.search(path.read_text())]
