"""Traces of instructions and of users' events."""

import json
import threading

import numpy as np
import pytest
import tensorkiln as tk
from harness import BACKENDS, assert_same, make_graph, make_model, node, random, run

NAME = 'block "1"\n</script>\\'
FEEDS = {"x": random(1, 8, 6, 6)}


def convolutions(traced):
    def point(source, result, **attributes):
        if traced:
            return node("Trace", source, result, domain="ai.kiln", **attributes)
        return node("Identity", source, result)

    nodes = [
        point("x", "a", label=NAME, phase="begin"),
        node("Conv", "a w", "b", name="first"),
        point("b", "c", label=NAME, phase="end"),
        node("Conv", "c w", "d", name="second"),
        point("d", "y", label="done"),
    ]
    return make_model(nodes, FEEDS, "y", {"w": random(8, 8, 1, 1)}, opset={"": 21, "ai.kiln": 1})


def traced_events(model, feeds=FEEDS, backend="cpu", **options):
    trace = tk.Trace(**options)
    session = tk.Session(tk.compile(model, backend=backend), trace=trace)
    session.bind_empty(tk.AnchorFilter.all())
    session.bind_inputs(tk.AnchorFilter.all(), lambda anchor: feeds[anchor.name])
    with trace.span("request"):
        session.run("main")
    trace.mark("after")
    return json.loads(trace.json())["traceEvents"]


def names(events, category=None):
    return [e["name"] for e in events if e["ph"] != "M" and category in (None, e["cat"])]


@pytest.mark.parametrize("backend", BACKENDS)
def test_instructions_and_users_events_together(backend):
    events = traced_events(convolutions(True), backend=backend)
    order = names(events)
    assert names(events, "user") == ["request", NAME, NAME, "done", "after"]
    begin, end = (i for i, event in enumerate(events) if event["ph"] in "BE")
    assert "first" in order[begin:end]
    assert "second" in order[end:]
    assert {event["tid"] for event in events if event["ph"] != "M"} == {threading.get_native_id()}
    processes = {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    assert (processes[events[0]["pid"]], processes[events[1]["pid"]]) == ("host", "device cpu")


def test_each_kind_alone():
    model = convolutions(True)
    assert names(traced_events(model, instructions=False)) == [
        "request",
        NAME,
        NAME,
        "done",
        "after",
    ]
    automatic = traced_events(model, user_events=False)
    assert names(automatic, "user") == []
    assert {"first", "second"} <= set(names(automatic))


def test_trace_nodes_change_no_answer_and_add_no_transpose():
    assert_same(run(convolutions(True), FEEDS), run(convolutions(False), FEEDS))
    traced, plain = (
        [layer.kernel for layer in tk.compile(convolutions(flag)).layers] for flag in (True, False)
    )
    assert traced.count("transpose") == plain.count("transpose")


def test_a_loop_is_traced_turn_by_turn_up_to_the_limit():
    inputs = {"i": ("int64", []), "go": ("bool", []), "v": ("float32", [3])}
    body = make_graph(
        [node("Sin", "v", "w", name="turn"), node("Identity", "go", "on")], inputs, "on w"
    )
    feeds = {"count": np.array(5), "x": random(3)}
    model = make_model([node("Loop", ["count", "", "x"], "y", body=body, name="loop")], feeds, "y")
    assert names(traced_events(model, feeds, user_events=False)).count("turn") == 5
    assert len(names(traced_events(model, feeds, max_events=3))) == 3
