"""A user's script that takes every parameter that a hook is offered."""

import numpy as np

import tierwise


@tierwise.preprocess
def prepare(frame, settings, pixels):
    return np.float32(pixels[None] * settings["gain"] + frame.width)


@tierwise.decode
def read(outputs, to_frame, labels, frame, settings):
    corner = to_frame @ [1, 1, 1]
    return {"sum": float(outputs["y"].sum()), "corner": corner.tolist(), "labels": list(labels)}


@tierwise.on_result
def describe(result, frame, settings, state, emit):
    state["frames"] = state.get("frames", 0) + 1
    facts = {"frames": state["frames"], "at": frame.timestamp, "shape": list(frame.pixels.shape)}
    if isinstance(result, tierwise.Detections):
        people = result["person"]
        facts |= {"count": len(people), "names": list(result.names), "xyxy": people.xyxy.tolist()}
        facts |= {"tracks": people.track_ids.tolist(), "best": result.score_of("person")}
    else:
        facts |= {"label": result.label, "score": result.score, "dog": result.score_of("dog")}
    emit("seen", **facts)
