"""The generator's decoder and head, and their inputs: context features, conditioning and retrieval."""
