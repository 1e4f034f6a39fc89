"""The same jobs, done with other tools. They run in their own process and never import vox2d."""
