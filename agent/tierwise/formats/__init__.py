"""What is stored or sent: data and its validation, with versions."""
