"""Today may add to what a release gave, but may not drop or change any of it."""


def lost(released, today, path=""):
    """A line for each value in `released` that `today` lacks or has changed. Of what was
    `required`, some may have become optional."""
    if path.endswith("/required") and isinstance(released, list):
        return [f"{path} now has {name}" for name in today if name not in released]
    if isinstance(released, dict) and isinstance(today, dict):
        return [
            line
            for key, value in released.items()
            for line in (
                lost(value, today[key], f"{path}/{key}")
                if key in today
                else [f"{path}/{key} is gone"]
            )
        ]
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return lost(dict(enumerate(released)), dict(enumerate(today)), path)
    return [] if released == today else [f"{path} was {released!r}, and is {today!r}"]


def shape(value):
    """The keys of a JSON value, with the type of each. A list goes by its first item."""
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [shape(item) for item in value[:1]]
    return "number" if type(value) in (int, float) else type(value).__name__
