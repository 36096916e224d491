"""Works out how to feed a model, and how to read its outputs."""
