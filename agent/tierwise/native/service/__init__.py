"""The long-running process: its releases, its signals and its output."""
