"""The parts of the `detect` task: its result types and its output layouts."""
