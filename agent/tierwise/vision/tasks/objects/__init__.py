"""What the `detect` task is made of: its result types, its layouts and how they are told apart."""
