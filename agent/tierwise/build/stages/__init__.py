"""What a project of several stages adds to a build."""
