"""Raw files -> dataset: plan, convert and publish, on any engine."""
