"""Export a workspace's models with a model card, for others to open."""
