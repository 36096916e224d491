"""Times variants as they will run, and leaves out those that gain nothing."""
