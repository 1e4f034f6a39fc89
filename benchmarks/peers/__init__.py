"""The same jobs, done with other tools. They run in their own environment and never import vox2d."""
