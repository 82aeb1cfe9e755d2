"""The controlled primitives, and putting them in the place of the real ones."""
