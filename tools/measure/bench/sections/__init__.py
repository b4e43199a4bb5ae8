"""Each section has a function `measure`, which takes a Run and yields tables."""
