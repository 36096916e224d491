"""The page that shows what a build made."""
