"""Holds Python to `formats/messages.py`, as tsc holds the scripts."""

import ast
import json

import msgspec

from ci import message_types
from tierwise.assets import PACKAGE
from tierwise.formats import messages
from tierwise.formats.messages import Call, PlainError

SENT = {**messages.AGENT_TO_PAGE, **messages.AGENT_TO_RUNTIME}
HANDLED = {**messages.PAGE_TO_AGENT, **messages.RUNTIME_TO_AGENT}
# Tells the page of each message that passes a port of the agent worker.
TAP = """
const tap = new BroadcastChannel("tap"), ports = [], prototype = MessagePort.prototype;
const tell = (port, isSent, parts) => {
  if (Array.isArray(parts)) tap.postMessage([ports.indexOf(port), isSent, parts.at(-1)]);
};
const { postMessage } = prototype, { set } = Object.getOwnPropertyDescriptor(prototype, "onmessage");
prototype.postMessage = function (parts, moved) { tell(this, true, parts); postMessage.call(this, parts, moved); };
Object.defineProperty(prototype, "onmessage", { set(listener) {
  if (!ports.includes(this)) {
    ports.push(this);
    this.addEventListener("message", ({ data }) => tell(this, false, data));
  }
  set.call(this, listener);
} });
"""
LISTEN = """window.tapped = []; window.tap = new BroadcastChannel("tap");
tap.onmessage = ({ data }) => tapped.push(data);
window.saw = (text) => until(() => tapped.some((row) => row[2].includes(text)));"""


def test_the_typescript_declarations_are_current():
    stale = "Run `python -m ci.message_types`."
    assert message_types.TARGET.read_text() == message_types.declarations(), stale


def test_the_agents_source_names_the_listed_messages_and_no_others():
    sent, handled = set(), set()
    for path in (*PACKAGE.glob("browser/**/*.py"), *PACKAGE.glob("core/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(ast.Attribute(attr=verb), [ast.Constant(str(name)), *_]):
                    if verb.lstrip("_") in ("call", "notify", "emit"):
                        sent.add(name)
                case ast.Assign([ast.Name("handlers")], ast.Dict(keys)):
                    handled.update(key.value for key in keys)
                case ast.AnnAssign(ast.Name("handlers"), _, ast.Dict(keys)):
                    handled.update(key.value for key in keys)
    # A plan has one session so far, and `boot` is answered before Python is up.
    assert (sent | {"open"}, handled | {"boot"}) == (set(SENT), set(HANDLED))


def test_what_a_real_agent_sends_and_receives_has_the_listed_types(host, tiny, camera):
    hosting = host(tiny, camera, attributes='data-config="/config.json" data-config-poll-s="0.5"')
    hosting.origin.answers["config.json"] = hosting.cdn.answers["baseline.json"] = b"{}"
    hosting.patch_workers("agent", TAP)
    hosting.context.add_init_script(LISTEN)
    agent = hosting.start(
        baseline="baseline.json", max_fps=5, budget_ms=60_000, threads=1, backends=["wasm"]
    )
    hosting.origin.answers["config.json"] = b'{"top_k": 1}'
    [runtime, *_] = [w for w in agent.page.workers if w.evaluate("name") == "tierwise-runtime"]
    runtime.evaluate("setTimeout(() => { throw Error('abort'); })")
    tapped = agent.evaluate(
        """async () => {
          await saw("plan_failed");
          await agent.infer(await photo("cat"));
          await agent.configure({ topK: "many" }).catch(() => {});
          await agent.explain();
          await agent.watch();
          await moreResults(1);
          await until(() => seen.result.at(-1).predictions.length === 1);
          await agent.pause();
          await agent.configure({ cohort: "beta" });
          await saw("pong");
          // The tap keeps its order, so all the rest has come once this call has.
          await agent.configure({ cohort: "the last" });
          await saw("the last");
          return tapped;
        }"""
    )

    def without_the_tasks_keys(table):
        return {key: value for key, value in table.items() if key != "predictions"}

    calls, seen = {}, set()
    for port, is_sent, text in tapped:
        message = json.loads(text, object_hook=without_the_tasks_keys)
        data = message.get("data")
        if method := message.get("method"):
            listed = (SENT if is_sent else HANDLED)[method]
            assert "id" not in message or isinstance(listed, Call), method
            calls[port, is_sent, message.get("id")] = method, listed
            kind = listed.request
        else:
            method, listed = calls[port, not is_sent, message["id"]]
            kind = PlainError if "error" in message else listed.reply
            data = message.get("error", data)
        # A key that is not listed would be dropped by the conversion.
        assert msgspec.convert(data, kind) == data, method
        if is_sent:
            seen.add(method)
    answered = {name for name, listed in HANDLED.items() if isinstance(listed, Call)}
    # An `error` is a PlainError like the refusal's above.
    assert {*SENT, *answered} - seen <= {"open", "error"}
