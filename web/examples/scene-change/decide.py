import tierwise


@tierwise.on_result
def announce_a_new_scene(result, frame, settings, state, emit):
    if result.score < settings.get("min_score", 0.4):
        return
    if result.label != state.get("candidate"):
        state.update(candidate=result.label, since=frame.timestamp)
    if frame.timestamp - state["since"] < settings.get("hold_ms", 300):
        return
    scene = state.setdefault("scene", result.label)
    if result.score_of(scene) < 0.05:  # the old scene is gone, not just outranked by its like
        emit("scene-change", before=scene, after=result.label)
        state["scene"] = result.label
