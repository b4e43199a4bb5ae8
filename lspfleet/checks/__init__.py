"""The commands by which a project judges itself without running its tests: finding them, and reading them."""
